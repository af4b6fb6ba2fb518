# Reads scikit-learn's 8×8 handwritten digits, light on dark. docs/tutorial.md trains it.
# The data is from E. Alpaydin and C. Kaynak's Optical Recognition of Handwritten Digits (UCI).
name: digits
vars: {classes: 10}
input: {shape: [1, 8, 8], mean: 0.3, std: 0.38, image: {fit: crop}}
task: classes
weights: digits.safetensors
labels: digits.txt

blocks:
  unit:
    args: {channels: null}
    layers:
      - conv: {name: conv, channels: $channels, kernel: 3, padding: same, bias: false}
      - batch_norm: {name: bn}
      - relu

layers:
  - unit: {name: stem, channels: 16}
  - unit: {name: body, channels: 32}
  - max_pool: 2
  - flatten
  - dropout: 0.3
  - linear: {name: fc, features: $classes}
