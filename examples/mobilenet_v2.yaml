# torchvision's MobileNetV2, whose state_dict loads as it is.
name: mobilenet_v2
vars: {classes: 1000, width: 1.0}
input:
  shape: [3, 224, 224]
  mean: [0.485, 0.456, 0.406]
  std: [0.229, 0.224, 0.225]
  image: {fit: crop, crop_fraction: 0.875, interpolation: bilinear}
task: classes
labels: imagenet

blocks:
  conv_norm_act:
    args: {channels: null, kernel: 1, stride: 1, groups: 1}
    layers:
      - conv: {channels: $channels, kernel: $kernel, stride: $stride, padding: half, groups: $groups, bias: false}
      - batch_norm
      - relu6
  inverted_residual:
    args: {channels: null, stride: 1, expand: 6}
    layers:
      - sequence:
          name: conv
          layers:
            - conv_norm_act: {channels: $input.channels * $expand, when: $expand != 1}
            - conv_norm_act: {channels: $previous.channels, kernel: 3, stride: $stride, groups: depthwise}
            - conv: {channels: "round_to($channels * $width, 8)", kernel: 1, bias: false}
            - batch_norm
      - add: {of: input, when: $stride == 1 and $input.channels == $previous.channels}

layers:
  - sequence:
      name: features
      layers:
        - conv_norm_act: {channels: "round_to(32 * $width, 8)", kernel: 3, stride: 2}
        - inverted_residual: {channels: 16, expand: 1}
        - inverted_residual: {channels: 24, repeat: 2, stride: 2 if $i == 0 else 1}
        - inverted_residual: {channels: 32, repeat: 3, stride: 2 if $i == 0 else 1}
        - inverted_residual: {channels: 64, repeat: 4, stride: 2 if $i == 0 else 1}
        - inverted_residual: {channels: 96, repeat: 3}
        - inverted_residual: {channels: 160, repeat: 3, stride: 2 if $i == 0 else 1}
        - inverted_residual: 320
        - conv_norm_act: round_to(1280 * max($width, 1), 8)
  - global_avg_pool
  - flatten
  - sequence: {name: classifier, layers: [dropout: 0.2, linear: $classes]}
