# @package _global_
# The paper's PointNet on all of ModelNet40's training shapes, keeping the last epoch.
defaults:
  - override /data: modelnet
  - override /model: pointnet

data:
  batch_size: 64
  val_fraction: 0
recipe:
  optimizer: muon
  lr: 0.003
  weight_decay: 0.1
trainer:
  max_epochs: 50
