# Loads the checkpoint timm/resnet50.a1_in1k, or torchvision's, as it is.
name: resnet50
vars: {classes: 1000}
input:
  shape: [3, 224, 224]
  mean: [0.485, 0.456, 0.406]
  std: [0.229, 0.224, 0.225]
  image: {fit: crop, crop_fraction: 0.95, interpolation: bicubic}
task: classes
labels: imagenet

blocks:
  bottleneck:
    args: {width: null, stride: 1}
    layers:
      - conv: {name: conv1, channels: $width, kernel: 1, bias: false}
      - batch_norm: {name: bn1}
      - relu
      - conv: {name: conv2, channels: $width, kernel: 3, stride: $stride, padding: 1, bias: false}
      - batch_norm: {name: bn2}
      - relu
      - conv: {name: conv3, channels: $width * 4, kernel: 1, bias: false}
      - batch_norm: {name: bn3}
      - sequence:
          name: downsample
          from: input
          when: $input.channels != $width * 4
          layers:
            - conv: {channels: $width * 4, kernel: 1, stride: $stride, bias: false}
            - batch_norm
      - add: [bn3, downsample]
      - relu

layers:
  - conv: {name: conv1, channels: 64, kernel: 7, stride: 2, padding: 3, bias: false}
  - batch_norm: {name: bn1}
  - relu
  - max_pool: {kernel: 3, stride: 2, padding: 1}
  - bottleneck: {name: layer1, repeat: 3, width: 64}
  - bottleneck: {name: layer2, repeat: 4, width: 128, stride: 2 if $i == 0 else 1}
  - bottleneck: {name: layer3, repeat: 6, width: 256, stride: 2 if $i == 0 else 1}
  - bottleneck: {name: layer4, repeat: 3, width: 512, stride: 2 if $i == 0 else 1}
  - global_avg_pool
  - flatten
  - linear: {name: fc, features: $classes}
