# torchvision's EfficientNet-B0, whose state_dict loads as it is.
name: efficientnet_b0
vars: {classes: 1000, drop_path: 0.2}
input:
  shape: [3, 224, 224]
  mean: [0.485, 0.456, 0.406]
  std: [0.229, 0.224, 0.225]
  image: {fit: crop, crop_fraction: 0.875, interpolation: bicubic}
task: classes
labels: imagenet

blocks:
  conv_norm_act:
    args: {channels: null, kernel: 1, stride: 1, groups: 1, act: true}
    layers:
      - conv: {channels: $channels, kernel: $kernel, stride: $stride, padding: half, groups: $groups, bias: false}
      - batch_norm
      - silu: {when: $act}
  squeeze_excite:
    args: {squeezed: null}
    layers:
      - global_avg_pool
      - conv: {name: fc1, channels: $squeezed, kernel: 1, activation: silu}
      - conv: {name: fc2, channels: $input.channels, kernel: 1, activation: sigmoid}
      - mul: input
  mbconv:
    args: {channels: null, kernel: null, stride: null, expand: null, drop: null}
    layers:
      - sequence:
          name: block
          layers:
            - conv_norm_act: {channels: $input.channels * $expand, when: $expand != 1}
            - conv_norm_act: {channels: $previous.channels, kernel: $kernel, stride: $stride, groups: depthwise}
            - squeeze_excite: $input.channels // 4
            - conv_norm_act: {channels: $channels, act: false}
      - dropout: {p: $drop, mode: sample, when: $input.channels == $channels}
      - add: {of: input, when: $input.channels == $channels}
  stage:  # `before` counts the blocks of earlier stages, since stochastic depth grows with it
    args: {channels: null, depth: null, kernel: null, stride: 1, expand: 6, before: null}
    layers:
      - mbconv:
          repeat: $depth
          channels: $channels
          kernel: $kernel
          stride: $stride if $i == 0 else 1
          expand: $expand
          drop: $drop_path * ($before + $i) / 16

layers:
  - sequence:
      name: features
      layers:
        - conv_norm_act: {channels: 32, kernel: 3, stride: 2}
        - stage: {channels: 16, depth: 1, kernel: 3, expand: 1, before: 0}
        - stage: {channels: 24, depth: 2, kernel: 3, stride: 2, before: 1}
        - stage: {channels: 40, depth: 2, kernel: 5, stride: 2, before: 3}
        - stage: {channels: 80, depth: 3, kernel: 3, stride: 2, before: 5}
        - stage: {channels: 112, depth: 3, kernel: 5, before: 8}
        - stage: {channels: 192, depth: 4, kernel: 5, stride: 2, before: 11}
        - stage: {channels: 320, depth: 1, kernel: 3, before: 15}
        - conv_norm_act: 1280
  - global_avg_pool
  - flatten
  - sequence: {name: classifier, layers: [dropout: 0.2, linear: $classes]}
