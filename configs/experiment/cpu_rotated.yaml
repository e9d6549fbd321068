# @package _global_
# best_rotated, cut down to what a CPU trains in minutes.
defaults:
  - best_rotated
  - override /model: pointnet
  - _self_

name: cpu_rotated
data:
  batch_size: 64
model:
  tnet: false
recipe:
  optimizer: muon
trainer:
  max_epochs: 20
