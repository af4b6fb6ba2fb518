# A dense 1-D classifier on one second of raw audio.
name: audio
input: [1, 16000]
layers:
  - conv: {channels: 64, kernel: 9, stride: 2, padding: half, activation: relu}
  - sequence:
      repeat: 3
      layers:
        - conv: {repeat: 2, channels: 2 * $input.channels, kernel: 9, padding: same, activation: relu}
        - max_pool: 4
  - global_avg_pool
  - flatten
  - linear: 35
