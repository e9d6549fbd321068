# @package _global_
model:
  name: pointnet2
  centres: [512, 128]
  radii: [0.2, 0.4]
  neighbours: [32, 64]
  voxel_size: 0.04  # for scenes
  dropout: 0.4

recipe:
  lr: 0.001

trainer:
  max_epochs: 200
