# ResNet-18 with CBAM (Woo et al., 2018): each block weighs its channels, and then its positions.
name: cbam
vars: {classes: 1000, width: 64, reduction: 16}
input:
  shape: [3, 224, 224]
  mean: [0.485, 0.456, 0.406]
  std: [0.229, 0.224, 0.225]
  image: {fit: crop, crop_fraction: 0.875}
task: classes
labels: imagenet

blocks:
  mlp:
    layers:
      - conv: {channels: $input.channels // $reduction, kernel: 1, activation: relu}
      - conv: {channels: $input.channels, kernel: 1}
  channel_attention:  # one MLP judges both the mean and the largest value of each channel
    layers:
      - global_avg_pool
      - mlp: {name: mlp}
      - global_max_pool: {from: input}
      - mlp: {share: mlp}
      - add: mlp
      - sigmoid
      - mul: input
  spatial_attention:
    layers:
      - reduce: {name: mean, op: mean, over: channels}
      - reduce: {name: largest, from: input, op: max, over: channels}
      - concat: [mean, largest]
      - conv: {name: conv, channels: 1, kernel: 7, padding: same, bias: false}
      - sigmoid
      - mul: input
  conv_norm:
    args: {channels: null, kernel: 3, stride: 1}
    layers:
      - conv: {channels: $channels, kernel: $kernel, stride: $stride, padding: half, bias: false}
      - batch_norm
  residual:
    args: {channels: null, stride: 1}
    layers:
      - conv_norm: {name: first, channels: $channels, stride: $stride}
      - relu
      - conv_norm: {name: second, channels: $channels}
      - channel_attention: {name: channel}
      - spatial_attention: {name: spatial}
      - conv_norm: {name: shortcut, from: input, channels: $channels, kernel: 1, stride: $stride, when: $stride > 1}
      - add: [spatial, shortcut]
      - relu
  stage:
    args: {channels: null, stride: null}
    layers:
      - residual: {channels: $channels, stride: $stride}
      - residual: $channels

layers:
  - conv_norm: {name: stem, channels: $width, kernel: 7, stride: 2}
  - relu
  - max_pool: {kernel: 3, stride: 2, padding: 1}
  - stage: {name: stages, repeat: 4, channels: $width * 2 ** $i, stride: 2 if $i else 1}
  - global_avg_pool
  - flatten
  - linear: {name: fc, features: $classes}
