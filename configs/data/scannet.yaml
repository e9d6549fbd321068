# @package _global_
data:
  name: scannet
  root: ???
  num_points: null
  batch_size: null
  features: null
  metadata: null
