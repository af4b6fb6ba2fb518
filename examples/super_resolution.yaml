# ESPCN (Shi et al., 2016): work at the low resolution, then move channels into pixels.
name: super_resolution
vars: {scale: 3, colours: 1}
input: {shape: [$colours, H=224, W=224], image: {fit: pad}}
task: image

layers:
  - conv: {name: conv1, channels: 64, kernel: 5, padding: same, activation: relu}
  - conv: {name: conv2, channels: 64, kernel: 3, padding: same, activation: relu}
  - conv: {name: conv3, channels: 32, kernel: 3, padding: same, activation: relu}
  - conv: {name: conv4, channels: $colours * $scale ** 2, kernel: 3, padding: same}
  - pixel_shuffle: $scale
