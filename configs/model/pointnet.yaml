# @package _global_
model:
  name: pointnet
  tnet: true
  point_widths: [64, 64]
  pooled_widths: [64, 128, 1024]
  dropout: 0.3
  orthogonality: 0.001

recipe:
  optimizer: adamw
  lr: 0.002
  weight_decay: 0.05
  warmup: 0.03
  label_smoothing: 0.2

trainer:
  max_epochs: 100
