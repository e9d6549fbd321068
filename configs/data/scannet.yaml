# @package _global_
defaults:
  - override /transform: indoor

data:
  name: scannet
  root: ???
  num_points: null
  batch_size: null
  features: null
  metadata: null
