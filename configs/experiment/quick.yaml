# @package _global_
# A short schedule, for comparing settings in minutes on a CPU.
model:
  tnet: false
data:
  num_points: 512
trainer:
  max_epochs: 15
