defaults:
  - common
  - _self_
  - sweep: default
  - logger: wandb
  - override hydra/job_logging: none

run: ???
checkpoint: best
allow: null  # the import path of a model class that is not pcbench's own
# Null keeps the run's own value.
data:
  root: null
  num_points: null
  batch_size: null
evaluation:
  precision: null
  votes: null
  batch_points: null
trainer:
  accelerator: auto

hydra:
  help:
    header: |
      Sweep a trained run. The results go into its folder.

      Of these groups it takes sweep and logger:

      $APP_CONFIG_GROUPS
