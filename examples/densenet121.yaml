# torchvision's DenseNet-121, whose state_dict loads as it is.
name: densenet121
vars: {classes: 1000, growth: 32}
input:
  shape: [3, 224, 224]
  mean: [0.485, 0.456, 0.406]
  std: [0.229, 0.224, 0.225]
  image: {fit: crop, crop_fraction: 0.875, interpolation: bilinear}
task: classes
labels: imagenet

blocks:
  dense_layer:
    layers:
      - batch_norm: {name: norm1}
      - relu
      - conv: {name: conv1, channels: 4 * $growth, kernel: 1, bias: false}
      - batch_norm: {name: norm2}
      - relu
      - conv: {name: conv2, channels: $growth, kernel: 3, padding: 1, bias: false}
      - concat: [input, conv2]
  dense_block:
    args: {depth: null}
    layers:
      - dense_layer: {repeat: $depth, name: "'denselayer' + str($i + 1)"}
  transition:
    layers:
      - batch_norm: {name: norm}
      - relu
      - conv: {name: conv, channels: $input.channels // 2, kernel: 1, bias: false}
      - avg_pool: 2

layers:
  - sequence:
      name: features
      layers:
        - conv: {name: conv0, channels: 64, kernel: 7, stride: 2, padding: 3, bias: false}
        - batch_norm: {name: norm0}
        - relu
        - max_pool: {kernel: 3, stride: 2, padding: 1}
        - sequence:
            inline: true
            repeat: 4
            layers:
              - dense_block: {name: "'denseblock' + str($i + 1)", depth: "[6, 12, 24, 16][$i]"}
              - transition: {name: "'transition' + str($i + 1)", when: $i < 3}
        - batch_norm: {name: norm5}
  - relu
  - global_avg_pool
  - flatten
  - linear: {name: classifier, features: $classes}
