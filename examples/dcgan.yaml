# DCGAN's generator (Radford et al., 2015): from a noise vector to a 64×64 image.
name: dcgan
vars: {noise: 100, width: 64}
input: [$noise]
task: {image: {range: [-1, 1]}}

blocks:
  grow:
    args: {channels: null, stride: 2, padding: 1}
    layers:
      - conv_transpose: {channels: $channels, kernel: 4, stride: $stride, padding: $padding, bias: false}
      - batch_norm
      - relu

layers:
  - reshape: [-1, 1, 1]
  - grow: {channels: 8 * $width, stride: 1, padding: 0}
  - grow: {repeat: 3, channels: $previous.channels // 2}
  - conv_transpose: {channels: 3, kernel: 4, stride: 2, padding: 1, bias: false, activation: tanh}
