# @package _global_
# PointNeXt-S. B is depths=[1,2,1,1], L is [2,4,2,2] and XL is [3,6,3,3] at width=64;
# all three have stage_layers=1.
model:
  name: pointnext
  width: 32
  depths: [0, 0, 0, 0]
  stage_layers: null
  radius: null
  neighbours: 32
  voxel_size: 0.04  # for scenes
  dropout: 0.5

recipe:
  lr: 0.001

trainer:
  max_epochs: 250
  gradient_clip_val: 1.0
