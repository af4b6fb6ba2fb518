# The original U-Net (Ronneberger et al., 2015): no padding, so 572 comes out as 388.
name: unet_valid
vars: {width: 64, classes: 2}
input: {shape: [1, H=572, W=572], image: {fit: pad}}
task: mask

blocks:
  double_conv:
    args: {channels: null}
    layers:
      - conv: {repeat: 2, channels: $channels, kernel: 3, activation: relu}
  down:
    layers:
      - max_pool: 2
      - double_conv: 2 * $input.channels
  up:
    inputs: [x, skip]
    layers:
      - conv_transpose: {name: grown, channels: $input.channels // 2, kernel: 2, stride: 2}
      - crop: {from: skip, like: grown}
      - concat: grown
      - double_conv: $input.channels // 2

layers:
  - double_conv: {name: stem, channels: $width}
  - down: {name: encoder, repeat: 4}
  - up:
      name: decoder
      repeat: 4
      from: [previous, "'encoder.' + str(2 - $i) if $i < 3 else 'stem'"]
  - conv: {name: head, channels: $classes, kernel: 1}
