# A U-Net (Ronneberger et al., 2015) whose encoder is ResNet-18. The state_dict of
# segmentation_models_pytorch's Unet("resnet18") loads as it is.
name: unet_resnet18
include: {resnet: zoo:resnet18}
vars: {classes: 2, widths: [256, 128, 64, 32, 16]}
input:
  shape: [3, H=256, W=256]
  mean: [0.485, 0.456, 0.406]
  std: [0.229, 0.224, 0.225]
  image: {fit: pad}
task: mask

blocks:
  conv_norm_act:
    args: {channels: null}
    layers:
      - conv: {channels: $channels, kernel: 3, padding: same, bias: false}
      - batch_norm
      - relu
  up:
    args: {channels: null, joins: true}
    inputs: [coarse, skip]
    layers:
      - upsample: 2
      - concat: {of: skip, when: $joins}
      - conv_norm_act: {name: conv1, channels: $channels}
      - conv_norm_act: {name: conv2, channels: $channels}

layers:
  - resnet: {name: encoder, until: layer4}
  - sequence:
      name: decoder
      layers:
        - sequence:
            name: blocks
            layers:
              - up: {from: [previous, encoder.layer3], channels: "$widths[0]"}
              - up: {from: [previous, encoder.layer2], channels: "$widths[1]"}
              - up: {from: [previous, encoder.layer1], channels: "$widths[2]"}
              - up: {from: [previous, encoder.2], channels: "$widths[3]"}  # the stem's relu
              - up: {from: [previous, previous], channels: "$widths[4]", joins: false}
  - sequence: {name: segmentation_head, layers: [conv: {channels: $classes, kernel: 3, padding: same}]}
