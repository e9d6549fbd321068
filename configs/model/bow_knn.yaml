# @package _global_
defaults:
  - override /transform: none

model:
  name: bow_knn
  words: 200
  pyramid: null  # 0 for images, 2 for clouds
  descriptors: 100000
  neighbours: 15
  # For images:
  stride: 6
  vocabulary_stride: 24
  scales: [1.0, 0.7, 0.5, 0.35, 0.25]
  max_side: 640
  # For clouds:
  fpfh_neighbours: [16, 48]
  normal_neighbours: 12
