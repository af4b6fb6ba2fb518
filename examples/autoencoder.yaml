# A convolutional autoencoder. `like` makes the output the size of the input, whatever that is.
name: autoencoder
vars: {width: 32, latent: 8}
inputs:
  image: {shape: [3, H=64, W=64], image: {fit: pad}}
task: image

layers:
  - conv: {name: encoder, repeat: 3, channels: $width * 2 ** $i, kernel: 3, stride: 2, padding: half, activation: relu}
  - conv: {name: latent, channels: $latent, kernel: 1}
  - sequence:
      name: decoder
      repeat: 3
      layers:
        - upsample: {like: "'encoder.' + str(1 - $i) if $i < 2 else 'image'"}
        - conv: {channels: $width * 2 ** (2 - $i), kernel: 3, padding: same, activation: relu}
  - conv: {name: head, channels: 3, kernel: 1, activation: sigmoid}
