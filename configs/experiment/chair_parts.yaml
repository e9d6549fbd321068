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
sweep:
  axes:
    rotation:
      levels: [0, 180]
    points:
      levels: [50, 100, 10000]
