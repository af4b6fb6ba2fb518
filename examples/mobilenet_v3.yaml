# MobileNetV3-Large (Howard et al., 2019). Loads the checkpoint timm/mobilenetv3_large_100.ra_in1k
# as it is.
name: mobilenet_v3
vars: {classes: 1000}
input:
  shape: [3, 224, 224]
  mean: [0.485, 0.456, 0.406]
  std: [0.229, 0.224, 0.225]
  image: {fit: crop, crop_fraction: 0.875, interpolation: bicubic}
task: classes
labels: imagenet

blocks:
  squeeze_excite:
    layers:
      - global_avg_pool
      - conv: {name: conv_reduce, channels: "round_to($input.channels / 4, 8)", kernel: 1, activation: relu}
      - conv: {name: conv_expand, channels: $input.channels, kernel: 1, activation: hard_sigmoid}
      - mul: input
  separable:
    layers:
      - conv: {name: conv_dw, kernel: 3, padding: same, groups: depthwise, bias: false}
      - batch_norm: {name: bn1}
      - relu
      - conv: {name: conv_pw, channels: $input.channels, kernel: 1, bias: false}
      - batch_norm: {name: bn2}
      - add: input
  bottleneck:  # one row of the paper's table 1
    args: {channels: null, hidden: null, kernel: 3, stride: 1, excite: false, act: hard_swish}
    layers:
      - conv: {name: conv_pw, channels: $hidden, kernel: 1, bias: false}
      - batch_norm: {name: bn1}
      - activation: $act
      - conv: {name: conv_dw, kernel: $kernel, stride: $stride, padding: half, groups: depthwise, bias: false}
      - batch_norm: {name: bn2}
      - activation: $act
      - squeeze_excite: {name: se, when: $excite}
      - conv: {name: conv_pwl, channels: $channels, kernel: 1, bias: false}
      - batch_norm: {name: bn3}
      - add: {of: input, when: $stride == 1 and $input.channels == $channels}

layers:
  - conv: {name: conv_stem, channels: 16, kernel: 3, stride: 2, padding: 1, bias: false}
  - batch_norm: {name: bn1}
  - hard_swish
  - sequence:
      name: blocks
      layers:
        - sequence: [separable]
        - sequence:
            - bottleneck: {channels: 24, hidden: 64, stride: 2, act: relu}
            - bottleneck: {channels: 24, hidden: 72, act: relu}
        - sequence:
            - bottleneck: {channels: 40, hidden: 72, kernel: 5, stride: 2, excite: true, act: relu}
            - bottleneck: {channels: 40, hidden: 120, kernel: 5, excite: true, act: relu, repeat: 2}
        - sequence:
            - bottleneck: {channels: 80, hidden: 240, stride: 2}
            - bottleneck: {channels: 80, hidden: 200}
            - bottleneck: {channels: 80, hidden: 184, repeat: 2}
        - sequence:
            - bottleneck: {channels: 112, hidden: 480, excite: true}
            - bottleneck: {channels: 112, hidden: 672, excite: true}
        - sequence:
            - bottleneck: {channels: 160, hidden: 672, kernel: 5, stride: 2, excite: true}
            - bottleneck: {channels: 160, hidden: 960, kernel: 5, excite: true, repeat: 2}
        - sequence:
            - sequence:
                - conv: {name: conv, channels: 960, kernel: 1, bias: false}
                - batch_norm: {name: bn1}
                - hard_swish
  - global_avg_pool
  - conv: {name: conv_head, channels: 1280, kernel: 1, activation: hard_swish}
  - flatten
  - dropout: 0.2
  - linear: {name: classifier, features: $classes}
