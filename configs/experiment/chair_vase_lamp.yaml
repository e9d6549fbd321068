# @package _global_
# The protocol of CMU 16-825's fifth assignment, on ModelNet40's chairs, vases and lamps.
# Add data=arrays data.root=data/cls to run it on the course's own files.
defaults:
  - override /data: modelnet
  - override /model: pointnet
  - override /transform: none
  - override /sweep: elevation_azimuth

data:
  classes: [chair, vase, lamp]
model:
  tnet: false
recipe:
  lr: 0.001
  weight_decay: 0
  label_smoothing: 0
trainer:
  max_epochs: 30
