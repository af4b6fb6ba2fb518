# Koch et al. (2015): one tower on two images, and the chance that they show the same character.
name: siamese
inputs:
  left: {shape: [1, 105, 105], image: {fit: crop}}
  right: {shape: [1, 105, 105], image: {fit: crop}}
task: classes
labels: [different, same]

blocks:
  tower:
    layers:
      - sequence:
          name: stages
          repeat: 4
          layers:
            - conv: {channels: "[64, 128, 128, 256][$i]", kernel: "[10, 7, 4, 4][$i]", activation: relu}
            - max_pool: {kernel: 2, when: $i < 3}
      - flatten
      - linear: {name: embed, features: 4096, activation: sigmoid}

layers:
  - tower: {name: first, from: left}
  - tower: {name: second, from: right, share: first}
  - sub: [first, second]
  - abs
  - linear: {name: same, features: 1, activation: sigmoid}
