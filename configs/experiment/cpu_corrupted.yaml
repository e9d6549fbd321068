# @package _global_
# best_corrupted, cut down to what a CPU trains in minutes.
defaults:
  - best_corrupted
  - override /model: pointnet
  - _self_

name: cpu_corrupted
data:
  batch_size: 64
model:
  tnet: false
recipe:
  optimizer: muon
trainer:
  max_epochs: 20
