defaults:
  - common
  - _self_
  - trainer: default
  - transform: default  # a model or a dataset may choose another
  - model: pointnet
  - data: shapes
  - sweep: default
  - logger: wandb
  - launcher: null
  - experiment: null
  - override hydra/job_logging: none

seed: 0
name: null
resume: null  # a run folder to carry on
pretrained: null  # weights to start from: a run, a file or a published name
allow: null  # the import path of a model class that either of those builds
data:
  num_points: 1024
  batch_size: 32
  classes: null
  val_fraction: 0.1
  features: []
  up_axis: null
  seed: 0
  workers: null
model:
  invariant: false
recipe:
  optimizer: adamw
  lr: 0.002
  weight_decay: 0.05
  warmup: 0.03
  label_smoothing: 0.2
  lovasz: 0.0
evaluation:
  precision: float32
  votes: 1
  fragments: 1
  tile_points: null
  batch_points: null

hydra:
  run:
    dir: outputs/${now:%Y-%m-%d_%H-%M-%S}_${launch_id:}
  sweep:
    dir: outputs/${now:%Y-%m-%d_%H-%M-%S}_${launch_id:}
  help:
    header: |
      Train a model, test it, sweep it and write its report.

      Groups, chosen as GROUP=OPTION:

      $APP_CONFIG_GROUPS
