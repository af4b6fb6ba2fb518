# GoogLeNet's module 3a, as torchvision builds it: its third branch has a 3×3 kernel, where the
# paper's is 5×5. The state_dict of `googlenet().inception3a` loads as it is.
name: inception
input: [192, H=28, W=28]
task: values

blocks:
  unit:
    args: {channels: null, kernel: 1}
    layers:
      - conv: {name: conv, channels: $channels, kernel: $kernel, padding: same, bias: false}
      - batch_norm: {name: bn, eps: 0.001}
      - relu
  narrowed:
    args: {to: null, channels: null}
    layers:
      - unit: $to
      - unit: {channels: $channels, kernel: 3}

layers:
  - unit: {name: branch1, from: input, channels: 64}
  - narrowed: {name: branch2, from: input, to: 96, channels: 128}
  - narrowed: {name: branch3, from: input, to: 16, channels: 32}
  - sequence:
      name: branch4
      from: input
      layers:
        - max_pool: {kernel: 3, stride: 1, padding: 1}
        - unit: 32
  - concat: [branch1, branch2, branch3, branch4]
