# @package _global_
# A quarter-width SPVCNN on coarser voxels, which a CPU trains on a hundred scans.
defaults:
  - override /data: semantickitti
  - override /model: spvcnn

name: kitti_narrow
data:
  batch_size: 1
model:
  width: 0.25
  voxel_size: 0.1
  dropout: 0.0
transform:
  rotation:
    level: 10
  scale:
    level: 1.15
recipe:
  optimizer: muon
  lr: 0.01
trainer:
  max_epochs: 11
  check_val_every_n_epoch: 11
