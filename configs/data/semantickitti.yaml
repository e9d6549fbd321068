# @package _global_
defaults:
  - override /transform: lidar

data:
  name: semantickitti
  root: ???
  num_points: null
  batch_size: null
  features: null
