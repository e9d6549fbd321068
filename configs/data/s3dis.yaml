# @package _global_
defaults:
  - override /transform: indoor

data:
  name: s3dis
  root: ???
  num_points: null
  batch_size: null
  features: null
  test_area: 5
