# @package _global_
# The segmentation protocol of CMU 16-825's fifth assignment: chairs of six parts.
# Add data.root=data/seg.
defaults:
  - chair_vase_lamp
  - override /data: arrays
  - _self_

data:
  classes: null
  num_points: 10000
