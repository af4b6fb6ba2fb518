# torchvision's AlexNet, whose state_dict loads as it is.
name: alexnet
vars: {classes: 1000}
input:
  shape: [3, 224, 224]
  mean: [0.485, 0.456, 0.406]
  std: [0.229, 0.224, 0.225]
  image: {fit: crop, crop_fraction: 0.875, interpolation: bilinear}
task: classes
labels: imagenet

blocks:
  conv_relu:
    inline: true
    args: {channels: null, kernel: 3, stride: 1, padding: half, pool: false}
    layers:
      - conv: {channels: $channels, kernel: $kernel, stride: $stride, padding: $padding}
      - relu
      - max_pool: {kernel: 3, stride: 2, when: $pool}

layers:
  - sequence:
      name: features
      layers:
        - conv_relu: {channels: 64, kernel: 11, stride: 4, padding: 2, pool: true}
        - conv_relu: {channels: 192, kernel: 5, pool: true}
        - conv_relu: 384
        - conv_relu: 256
        - conv_relu: {channels: 256, pool: true}
  - adaptive_avg_pool: 6
  - flatten
  - sequence:
      name: classifier
      layers:
        - sequence: {inline: true, repeat: 2, layers: [dropout, linear: 4096, relu]}
        - linear: $classes
