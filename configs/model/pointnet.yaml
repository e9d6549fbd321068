# @package _global_
model:
  name: pointnet
  tnet: true
  point_widths: [64, 64]
  pooled_widths: [64, 128, 1024]
  dropout: 0.3
  orthogonality: 0.001

trainer:
  max_epochs: 100
