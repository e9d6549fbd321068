# @package _global_
defaults:
  - override /transform: none

model:
  name: tiny_knn
  neighbours: 15
  # For images:
  image_side: 16
  # For clouds:
  grid_side: 8
