# @package _global_
model:
  name: pointnet
  tnet: true
  point_widths: [64, 64]
  pooled_widths: [64, 128, 1024]
  voxel_size: 0.04  # for scenes
  dropout: 0.3
  orthogonality: 0.001

trainer:
  max_epochs: 100
