# A dilated causal audio net after WaveNet (van den Oord et al., 2016), with gates and skips.
name: wavenet
vars: {width: 64, skip: 128, cycle: 10, cycles: 2, levels: 256}
input: {shape: [1, L=4096], audio: {rate: 16000}}
task: values

blocks:
  gated:
    args: {dilation: null, last: null}
    layers:
      - conv: {name: filter, channels: $width, kernel: 2, dilation: $dilation, padding: causal, activation: tanh}
      - conv: {name: gate, from: input, channels: $width, kernel: 2, dilation: $dilation, padding: causal, activation: sigmoid}
      - mul: {name: mixed, of: [filter, gate]}
      - conv: {name: skip, channels: $skip, kernel: 1}
      - conv: {name: residual, from: mixed, channels: $width, kernel: 1, when: not $last}
      - add: {of: input, when: not $last}

layers:
  - conv: {name: stem, channels: $width, kernel: 2, padding: causal}
  - gated: {name: stack, repeat: $cycle * $cycles, dilation: 2 ** ($i % $cycle), last: $i + 1 == $cycle * $cycles}
  - add: stack.*.skip
  - relu
  - conv: {channels: $skip, kernel: 1, activation: relu}
  - conv: {channels: $levels, kernel: 1}
