# @package _global_
data:
  name: semantickitti
  root: ???
  num_points: null
  batch_size: null
  features: null
