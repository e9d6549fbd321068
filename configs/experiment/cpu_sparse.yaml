# @package _global_
# best_sparse, cut down to what a CPU trains in minutes.
defaults:
  - best_sparse
  - override /model: pointnet
  - _self_

name: cpu_sparse
data:
  batch_size: 64
model:
  tnet: false
recipe:
  optimizer: muon
trainer:
  max_epochs: 20
