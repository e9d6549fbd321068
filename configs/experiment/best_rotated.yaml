# @package _global_
# Trained upright, for any orientation. For a GPU.
defaults:
  - override /data: modelnet
  - override /model: dgcnn
  - override /sweep: rotation

name: best_rotated
data:
  val_fraction: 0
model:
  invariant: true
transform:
  point_dropout: null
  translation: null
