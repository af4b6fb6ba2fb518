# The generator of HiFi-GAN V2 (Kong et al., 2020), which turns each frame of an 80-band mel
# spectrogram into 256 samples. Its input is an array, not a sound file.
name: hifigan
vars: {width: 128}  # 512 is V1
input: [80, T=32]
task: {audio: {rate: 22050}}

blocks:
  residual:
    args: {kernel: null, dilation: null}
    layers:
      - leaky_relu: 0.1
      - conv: {name: dilated, channels: $input.channels, kernel: $kernel, dilation: $dilation, padding: same}
      - leaky_relu: 0.1
      - conv: {name: plain, channels: $input.channels, kernel: $kernel, padding: same}
      - add: input
  chain:
    args: {kernel: null}
    layers:
      - residual: {repeat: 3, kernel: $kernel, dilation: "[1, 3, 5][$i]"}
  stage:  # upsampling, then the mean of three receptive fields
    args: {factor: null}
    layers:
      - leaky_relu: 0.1
      - conv_transpose: {name: up, channels: $input.channels // 2, kernel: 2 * $factor, stride: $factor, padding: $factor // 2}
      - chain: {name: chains, repeat: 3, parallel: true, kernel: "[3, 7, 11][$i]"}
      - add: chains.*
      - affine: {scale: 0.3333333333}

layers:
  - conv: {name: conv_pre, channels: $width, kernel: 7, padding: same}
  - stage: {name: stages, repeat: 4, factor: "[8, 8, 2, 2][$i]"}
  - leaky_relu: 0.01
  - conv: {name: conv_post, channels: 1, kernel: 7, padding: same, activation: tanh}
