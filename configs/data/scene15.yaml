# @package _global_
defaults:
  - override /model: bow_svm

data:
  name: scene15
  root: ???
