# @package _global_
# A multirun's jobs side by side on this machine: one on each GPU, or each on a share of the cores.
defaults:
  - override /hydra/launcher: joblib
