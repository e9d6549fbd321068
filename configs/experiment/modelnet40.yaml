# @package _global_
# PointNet's best recipe on ModelNet40. It was chosen on held-out training shapes; the run itself
# trains on all of them and keeps the last epoch.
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
