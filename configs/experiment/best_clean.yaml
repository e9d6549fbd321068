# @package _global_
# PointNeXt-S at width 64 with its published recipe. For a GPU.
defaults:
  - override /data: modelnet
  - override /model: pointnext

name: best_clean
data:
  val_fraction: 0
model:
  width: 64
transform:
  point_dropout: null
  scale:
    level: 1.5
  translation:
    level: 0.2
trainer:
  max_epochs: 600
