# ConvNeXt V2 Atto (Woo et al., 2023). The state_dict of timm's convnextv2_atto loads as it is.
name: convnext_v2
vars: {classes: 1000, width: 40, depths: [2, 2, 6, 2]}  # 96 and [3, 3, 9, 3] is Tiny
input:
  shape: [3, 224, 224]
  mean: [0.485, 0.456, 0.406]
  std: [0.229, 0.224, 0.225]
  image: {fit: crop, crop_fraction: 0.875, interpolation: bicubic}
task: classes
labels: imagenet

blocks:
  global_response_norm:  # it starts as the identity, since its weight and bias start at 0
    layers:
      - reduce: {name: strength, op: l2, over: space}
      - reduce: {op: mean, over: channels}
      - affine: {shift: 0.000001}
      - div: {of: [strength, previous], broadcast: true}
      - scale: {name: weight, init: 0}
      - mul: {name: scaled, of: input}
      - constant: {name: bias, shape: [$input.channels, 1, 1], learn: true, init: 0}
      - add: {of: [input, scaled, bias], broadcast: true}
  convnext:
    layers:
      - conv: {name: conv_dw, kernel: 7, padding: same, groups: depthwise, init: normal}
      - layer_norm: {name: norm, eps: 0.000001}
      - sequence:
          name: mlp
          layers:
            - conv: {name: fc1, channels: 4 * $input.channels, kernel: 1, activation: gelu, init: normal}
            - global_response_norm: {name: grn}
            - conv: {name: fc2, channels: $input.channels, kernel: 1, init: normal}
      - add: input
  downsample:
    layers:
      - layer_norm: {eps: 0.000001}
      - conv: {channels: 2 * $input.channels, kernel: 2, stride: 2, init: normal}
  stage:
    args: {depth: null, first: null}
    layers:
      - downsample: {name: downsample, when: not $first}
      - convnext: {name: blocks, repeat: $depth}

layers:
  - sequence:
      name: stem
      layers:
        - conv: {channels: $width, kernel: 4, stride: 4, init: normal}
        - layer_norm: {eps: 0.000001}
  - stage: {name: stages, repeat: 4, depth: "$depths[$i]", first: $i == 0}
  - sequence:
      name: head
      layers:
        - global_avg_pool
        - layer_norm: {name: norm, eps: 0.000001}
        - flatten
        - linear: {name: fc, features: $classes, init: normal}
