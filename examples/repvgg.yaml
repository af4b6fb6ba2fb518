# RepVGG-A0 (Ding et al., 2021). The state_dict of timm's repvgg_a0 loads as it is. Each block is
# trained as three branches, and compiles to one 3×3 convolution.
name: repvgg
vars: {classes: 1000, widths: [48, 96, 192, 1280], depths: [2, 4, 14, 1]}
input:
  shape: [3, 224, 224]
  mean: [0.485, 0.456, 0.406]
  std: [0.229, 0.224, 0.225]
  image: {fit: crop, crop_fraction: 0.875}
task: classes
labels: imagenet

blocks:
  conv_norm:
    args: {channels: null, kernel: null, stride: null}
    layers:
      - conv: {name: conv, channels: $channels, kernel: $kernel, stride: $stride, padding: half, bias: false}
      - batch_norm: {name: bn}
  branches:
    args: {channels: null, stride: 1}
    layers:
      - batch_norm: {name: identity, when: $stride == 1, otherwise: omit}
      - conv_norm: {name: conv_kxk, from: input, channels: $channels, kernel: 3, stride: $stride}
      - conv_norm: {name: conv_1x1, from: input, channels: $channels, kernel: 1, stride: $stride}
      - add: [conv_kxk, conv_1x1, identity]
      - relu
  stage:
    args: {channels: null, depth: null}
    layers:
      - branches: {channels: $channels, stride: 2}
      - branches: {channels: $channels, repeat: $depth - 1}

layers:
  - branches: {name: stem, channels: "min($widths[0], 64)", stride: 2}
  - stage: {name: stages, repeat: 4, channels: "$widths[$i]", depth: "$depths[$i]"}
  - global_avg_pool
  - flatten
  - sequence: {name: head, layers: [linear: {name: fc, features: $classes}]}
