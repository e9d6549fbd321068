# @package _global_
# For clouds of as few as 50 points. For a GPU.
defaults:
  - override /data: modelnet
  - override /model: dgcnn
  - override /transform: robust
  - override /sweep: points

name: best_sparse
data:
  val_fraction: 0
