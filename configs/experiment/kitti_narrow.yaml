# @package _global_
# A quarter-width SPVCNN, which a CPU trains on a hundred scans in minutes.
defaults:
  - override /data: semantickitti
  - override /model: spvcnn

name: kitti_narrow
data:
  num_points: 40000
model:
  width: 0.25
recipe:
  lr: 0.005
trainer:
  max_epochs: 8
  check_val_every_n_epoch: 4
