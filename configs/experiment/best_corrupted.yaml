# @package _global_
# For ModelNet-C, training on none of its jitter, dropout, added points or rotation. For a GPU.
defaults:
  - override /data: modelnet
  - override /model: dgcnn
  - override /transform: wolfmix
  - override /sweep: corruptions

name: best_corrupted
data:
  val_fraction: 0
trainer:
  max_epochs: 300
