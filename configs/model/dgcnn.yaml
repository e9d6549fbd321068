# @package _global_
model:
  name: dgcnn
  neighbours: 20
  embedding: 1024
  dropout: 0.5

recipe:
  lr: 0.001

trainer:
  max_epochs: 250
