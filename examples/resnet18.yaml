# Loads the checkpoint timm/resnet18.a1_in1k, or torchvision's, as it is.
name: resnet18
vars: {classes: 1000, depths: [2, 2, 2, 2]}  # [3, 4, 6, 3] is ResNet-34
input:
  shape: [3, 224, 224]
  mean: [0.485, 0.456, 0.406]
  std: [0.229, 0.224, 0.225]
  image: {fit: crop, crop_fraction: 0.95, interpolation: bicubic}
task: classes
labels: imagenet

blocks:
  basic:
    args: {channels: null, stride: 1}
    layers:
      - conv: {name: conv1, channels: $channels, kernel: 3, stride: $stride, padding: 1, bias: false}
      - batch_norm: {name: bn1}
      - relu
      - conv: {name: conv2, channels: $channels, kernel: 3, padding: 1, bias: false}
      - batch_norm: {name: bn2}
      - sequence:
          name: downsample
          from: input
          when: $stride != 1 or $input.channels != $channels
          layers:
            - conv: {channels: $channels, kernel: 1, stride: $stride, bias: false}
            - batch_norm
      - add: [bn2, downsample]
      - relu

layers:
  - conv: {name: conv1, channels: 64, kernel: 7, stride: 2, padding: 3, bias: false}
  - batch_norm: {name: bn1}
  - relu
  - max_pool: {kernel: 3, stride: 2, padding: 1}
  - basic: {name: layer1, repeat: "$depths[0]", channels: 64}
  - basic: {name: layer2, repeat: "$depths[1]", channels: 128, stride: 2 if $i == 0 else 1}
  - basic: {name: layer3, repeat: "$depths[2]", channels: 256, stride: 2 if $i == 0 else 1}
  - basic: {name: layer4, repeat: "$depths[3]", channels: 512, stride: 2 if $i == 0 else 1}
  - global_avg_pool
  - flatten
  - linear: {name: fc, features: $classes}
