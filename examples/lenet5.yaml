# LeCun et al. (1998), in its usual modern form: fully connected C3, and a linear output.
name: lenet5
input: {shape: [1, 32, 32], image: {fit: crop}}
task: classes
layers:
  - conv: {name: c1, channels: 6, kernel: 5, activation: tanh}
  - avg_pool: {name: s2, kernel: 2}
  - conv: {name: c3, channels: 16, kernel: 5, activation: tanh}
  - avg_pool: {name: s4, kernel: 2}
  - conv: {name: c5, channels: 120, kernel: 5, activation: tanh}
  - flatten
  - linear: {name: f6, features: 84, activation: tanh}
  - linear: {name: scores, features: 10}
expect: {output: [10], params: 61706}
