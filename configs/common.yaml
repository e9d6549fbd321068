# What train and eval share. The chosen sweep is laid over the keys below.
defaults:
  - quiet
  - _self_

sweep:
  name: null
  seed: 0
  repeats: 1
  cross: true
  axes: {}
