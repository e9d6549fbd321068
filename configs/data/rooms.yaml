# @package _global_
defaults:
  - override /transform: lidar

data:
  name: rooms
  num_points: 6000  # small crops and few epochs, so that a CPU trains any model in minutes
  batch_size: null
  features: null
  train_rooms: 26
  test_rooms: 4
  room_points: 20000

trainer:
  max_epochs: 10
  check_val_every_n_epoch: 2
