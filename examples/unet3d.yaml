# After the 3D U-Net of Çiçek et al. (2016), with padding: channels double before each pool.
name: unet3d
vars: {width: 32, classes: 3}
input: [1, D=32, H=64, W=64]
task: mask

blocks:
  unit:
    args: {channels: null}
    layers:
      - conv: {channels: $channels, kernel: 3, padding: same, bias: false}
      - batch_norm
      - relu
  level:
    args: {channels: null, pool: null}
    layers:
      - max_pool: {kernel: 2, when: $pool}
      - unit: $channels
      - unit: 2 * $channels
  up:
    inputs: [x, skip]
    layers:
      - conv_transpose: {channels: $input.channels, kernel: 2, stride: 2}
      - concat: [skip, previous]
      - unit: {repeat: 2, channels: $input.channels // 2}

layers:
  - level: {name: encoder, repeat: 4, channels: $width * 2 ** $i, pool: $i > 0}
  - up: {name: decoder, repeat: 3, from: [previous, "'encoder.' + str(2 - $i)"]}
  - conv: {name: head, channels: $classes, kernel: 1}
