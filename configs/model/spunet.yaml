# @package _global_
model:
  name: spunet
  voxel_size: 0.02
  width: 1.0
  backend: auto

recipe:
  label_smoothing: 0.0
