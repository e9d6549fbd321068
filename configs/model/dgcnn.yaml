# @package _global_
model:
  name: dgcnn
  neighbours: 20
  embedding: 1024
  voxel_size: 0.04  # for scenes
  dropout: 0.5

recipe:
  lr: 0.001

trainer:
  max_epochs: 250
