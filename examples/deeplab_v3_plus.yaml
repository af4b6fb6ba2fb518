# DeepLabV3+ (Chen et al., 2018) on ResNet-50, at an output stride of 16: the last stage is dilated
# where the classifier's is strided.
name: deeplab_v3_plus
include: {resnet: zoo:resnet50}
vars: {classes: 21, width: 256, rates: [6, 12, 18]}
input:
  shape: [3, H=513, W=513]
  mean: [0.485, 0.456, 0.406]
  std: [0.229, 0.224, 0.225]
  image: {fit: pad}
task: mask

blocks:
  unit:
    args: {channels: null, kernel: 1, dilation: 1, act: true}
    layers:
      - conv: {channels: $channels, kernel: $kernel, dilation: $dilation, padding: same, bias: false}
      - batch_norm
      - relu: {when: $act}
  atrous_bottleneck:
    args: {dilation: null}
    layers:
      - unit: 2 * $width
      - unit: {channels: 2 * $width, kernel: 3, dilation: $dilation}
      - unit: {name: main, channels: 8 * $width, act: false}
      - unit: {name: shortcut, from: input, channels: 8 * $width, act: false, when: $input.channels != 8 * $width}
      - add: [main, shortcut]
      - relu
  atrous_pyramid:  # each position, three rings around it, and the whole image
    layers:
      - unit: {name: point, channels: $width}
      - unit: {name: rings, from: input, repeat: len($rates), parallel: true, channels: $width, kernel: 3, dilation: "$rates[$i]"}
      - global_avg_pool: {from: input}
      - unit: {name: whole, channels: $width}
      - upsample: {like: input}
      - concat: [point, rings.*, previous]
      - unit: {name: project, channels: $width}
      - dropout: 0.1
  decoder:
    inputs: [coarse, fine]
    layers:
      - upsample: {name: context, like: fine, mode: linear, align_corners: true}
      - unit: {name: detail, from: fine, channels: 48}
      - concat: [context, detail]
      - unit: {name: refine, repeat: 2, channels: $width, kernel: 3}

layers:
  - resnet: {name: backbone, until: layer3}
  - atrous_bottleneck: {name: layer4, repeat: 3, dilation: 2 if $i else 1}
  - atrous_pyramid: {name: aspp}
  - decoder: {name: decoder, from: [aspp, backbone.layer1]}
  - conv: {name: head, channels: $classes, kernel: 1}
  - upsample: {like: input, mode: linear, align_corners: true}
