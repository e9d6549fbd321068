# @package _global_
# For clouds of as few as 50 points, in minutes on a CPU: it trains on 38 to 96 points.
defaults:
  - best_sparse
  - override /model: pointnet
  - override /transform: none
  - _self_

name: cpu_sparse
data:
  batch_size: 128
model:
  tnet: false
transform:
  points:
    level: 96
  point_dropout:
    level: 0.6
  scale:
    level: 1.15
    renormalize: false
  translation:
    level: 0.05
recipe:
  optimizer: muon
  lr: 0.004
trainer:
  max_epochs: 100
