# @package _global_
model:
  name: spvcnn
  voxel_size: 0.05
  width: 1.0
  dropout: 0.3
  backend: auto

recipe:
  label_smoothing: 0.0

trainer:
  max_epochs: 15
