# torchvision's VGG-16. Inline lists keep its flat names, features.0 to features.30.
name: vgg16
vars: {classes: 1000, widths: [64, 128, 256, 512, 512], depths: [2, 2, 3, 3, 3]}
input:
  shape: [3, 224, 224]
  mean: [0.485, 0.456, 0.406]
  std: [0.229, 0.224, 0.225]
  image: {fit: crop, crop_fraction: 0.875, interpolation: bilinear}
task: classes
labels: imagenet

blocks:
  stage:
    inline: true
    args: {channels: null, depth: null}
    layers:
      - sequence:
          inline: true
          repeat: $depth
          layers:
            - conv: {channels: $channels, kernel: 3, padding: same}
            - relu
      - max_pool: 2

layers:
  - sequence:
      name: features
      layers:
        - stage: {repeat: 5, channels: "$widths[$i]", depth: "$depths[$i]"}
  - adaptive_avg_pool: 7
  - flatten
  - sequence:
      name: classifier
      layers:
        - sequence: {inline: true, repeat: 2, layers: [linear: 4096, relu, dropout]}
        - linear: $classes
