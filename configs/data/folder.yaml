# @package _global_
data:
  name: folder
  root: ???
  num_points: null
  batch_size: null
  features: null
  task: null
  class_names: null
  ignore_labels: []
  label_field: null
  columns: null
  origin: null
  test_fraction: 0.2
  mesh_points: 10000
