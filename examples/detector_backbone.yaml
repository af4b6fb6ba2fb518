# A small Darknet with a feature pyramid: three outputs, at strides 8, 16 and 32.
name: detector_backbone
vars: {width: 32, pyramid: 128}
input: {shape: [3, H=416, W=416], image: {fit: pad}}

blocks:
  unit:
    args: {channels: null, kernel: 3, stride: 1}
    layers:
      - conv: {channels: $channels, kernel: $kernel, stride: $stride, padding: half, bias: false}
      - batch_norm
      - leaky_relu: 0.1
  residual:
    layers:
      - unit: {channels: $input.channels // 2, kernel: 1}
      - unit: $input.channels
      - add: input
  stage:
    args: {depth: null}
    layers:
      - unit: {channels: 2 * $input.channels, stride: 2}
      - residual: {repeat: $depth}
  top_down:
    inputs: [coarse, fine]
    layers:
      - upsample: {name: grown, like: fine}
      - conv: {from: fine, channels: $pyramid, kernel: 1}
      - add: grown
      - unit: $pyramid

layers:
  - unit: {name: stem, channels: $width, stride: 2}
  - stage: {name: stages, repeat: 4, depth: "[1, 2, 2, 1][$i]"}
  - unit: {name: p5, channels: $pyramid, kernel: 1}
  - top_down: {name: p4, from: [p5, stages.2]}
  - top_down: {name: p3, from: [p4, stages.1]}
outputs: {p3: {task: values}, p4: {task: values}, p5: {task: values}}
