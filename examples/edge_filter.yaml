# Sobel's operator as |gx| + |gy|. It has no parameters, so it runs with no weights.
name: edge_filter
input: {shape: [1, H=256, W=256], image: {fit: pad}}
task: image

blocks:
  gradient:
    args: {filter: null}
    layers:
      - conv: {weight: $filter, padding: same, padding_mode: replicate, activation: abs}

layers:
  - gradient: {name: across, from: input, filter: [[1, 0, -1], [2, 0, -2], [1, 0, -1]]}
  - gradient: {name: down, from: input, filter: [[1, 2, 1], [0, 0, 0], [-1, -2, -1]]}
  - add: [across, down]
  - affine: {scale: 0.25}
