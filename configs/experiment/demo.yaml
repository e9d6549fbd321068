# @package _global_
# A small PointNet on the generated shapes: what `make demo` runs.
model:
  tnet: false
data:
  num_points: 512
  mesh_points: 1024
trainer:
  max_epochs: 10
