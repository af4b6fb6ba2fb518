# A complete anchor-free detector, of YOLOv8n's size. It gives a box and its classes' probabilities
# for each cell of three maps. The parts are from CSPNet (Wang et al., 2020), spatial pyramid pooling
# (He et al., 2015), PANet (Liu et al., 2018), FCOS (Tian et al., 2019) and the distributions of
# distances of Generalized Focal Loss (Li et al., 2020).
name: detector
vars: {classes: 80, width: 16}
input:
  shape: [3, H=640, W=640]
  image: {fit: letterbox}
task: {boxes: {format: xyxy}}

blocks:
  unit:
    args: {channels: null, kernel: 3, stride: 1}
    layers:
      - conv: {channels: $channels, kernel: $kernel, stride: $stride, padding: half, bias: false}
      - batch_norm: {eps: 0.001}
      - silu
  pair:
    args: {residual: null}
    layers:
      - unit: {channels: $input.channels, repeat: 2}
      - add: {of: input, when: $residual}
  partial:  # half of the channels go through the pairs, and every result is kept
    args: {channels: null, depth: 1, residual: false}
    layers:
      - unit: {name: both, channels: $channels, kernel: 1}
      - slice: [$channels // 2, $channels]
      - pair: {name: pairs, repeat: $depth, residual: $residual}
      - concat: [both, pairs.*]
      - unit: {channels: $channels, kernel: 1}
  stage:
    args: {depth: null}
    layers:
      - unit: {channels: 2 * $input.channels, stride: 2}
      - partial: {channels: $previous.channels, depth: $depth, residual: true}
  pyramid_pool:
    layers:
      - unit: {name: narrow, channels: $input.channels // 2, kernel: 1}
      - max_pool: {name: pools, repeat: 3, kernel: 5, stride: 1, padding: same}
      - concat: [narrow, pools.*]
      - unit: {channels: $input.channels, kernel: 1}
  top_down:
    inputs: [coarse, fine]
    layers:
      - upsample: 2
      - concat: fine
      - partial: $fine.channels
  bottom_up:
    inputs: [fine, coarse]
    layers:
      - unit: {channels: $fine.channels, stride: 2}
      - concat: coarse
      - partial: $coarse.channels
  branch:
    args: {channels: null, hidden: null}
    layers:
      - unit: {channels: $hidden, repeat: 2}
      - conv: {channels: $channels, kernel: 1}
  expected_distances:  # to the left, top, right and bottom, each as a distribution over 0 to 15 cells
    layers:
      - reshape: [4, 16, -1]
      - softmax: {axis: 1}
      - conv: {weight: [[0], [1], [2], [3], [4], [5], [6], [7], [8], [9], [10], [11], [12], [13], [14], [15]]}
      - reshape: {like: input}
  head:
    args: {stride: null}
    layers:
      - branch: {name: sides, channels: 64, hidden: 4 * $width}
      - expected_distances: {name: distances}
      - slice: {name: before, channels: [0, 2]}
      - slice: {name: after, from: distances, channels: [2, 4]}
      - coordinates: {name: centres}
      - sub: {name: top_left, of: [centres, before]}
      - add: {name: bottom_right, of: [centres, after]}
      - concat: [top_left, bottom_right]
      - affine: {name: boxes, scale: $stride}
      - branch: {name: scores, from: input, channels: $classes, hidden: 5 * $width}
      - sigmoid
      - concat: [boxes, previous]
      - reshape: [4 + $classes, -1]

layers:
  - unit: {name: stem, channels: $width, stride: 2}
  - stage: {name: stages, repeat: 4, depth: "[1, 2, 2, 1][$i]"}
  - pyramid_pool: {name: context}
  - top_down: {name: middle, from: [context, stages.2]}
  - top_down: {name: p3, from: [middle, stages.1]}
  - bottom_up: {name: p4, from: [p3, middle]}
  - bottom_up: {name: p5, from: [p4, context]}
  - head: {name: small, from: p3, stride: 8}
  - head: {name: medium, from: p4, stride: 16}
  - head: {name: large, from: p5, stride: 32}
  - concat: {of: [small, medium, large], axis: 1}
