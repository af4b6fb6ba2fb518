# torchvision's ConvNeXt-Tiny, whose state_dict loads as it is. Its linear layers act on each
# position, so they are 1×1 convolutions here, and each identity holds the place of a permute.
name: convnext_tiny
vars: {classes: 1000, width: 96, depths: [3, 3, 9, 3], drop_path: 0.1}
input:
  shape: [3, 224, 224]
  mean: [0.485, 0.456, 0.406]
  std: [0.229, 0.224, 0.225]
  image: {fit: crop, crop_fraction: 0.949, interpolation: bilinear}
task: classes
labels: imagenet

blocks:
  norm:
    inline: true
    layers: [layer_norm: {eps: 0.000001}]
  convnext:
    args: {drop: null}
    layers:
      - sequence:
          name: block
          layers:
            - conv: {kernel: 7, padding: same, groups: depthwise}
            - identity
            - norm
            - conv: {channels: 4 * $input.channels, kernel: 1}
            - gelu
            - conv: {channels: $input.channels, kernel: 1}
      - scale: {name: layer_scale}
      - dropout: {p: $drop, mode: sample}
      - add: input
  stage:
    args: {depth: null, before: null}
    layers:
      - convnext: {repeat: $depth, drop: $drop_path * ($before + $i) / 17}
  downsample:
    layers:
      - norm
      - conv: {channels: 2 * $input.channels, kernel: 2, stride: 2}

layers:
  - sequence:
      name: features
      layers:
        - sequence: [conv: {channels: $width, kernel: 4, stride: 4}, norm]
        - sequence:
            inline: true
            repeat: 4
            layers:
              - downsample: {when: $i > 0}
              - stage: {depth: "$depths[$i]", before: "[0, 3, 6, 15][$i]"}
  - global_avg_pool
  - sequence: {name: classifier, layers: [norm, flatten, linear: $classes]}
