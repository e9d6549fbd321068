defaults:
  - common
  - scoring
  - _self_
  - sweep: default
  - logger: wandb
  - launcher: null
  - override hydra/job_logging: none

data:
  name: null  # or data=NAME
  root: null
  num_points: null
  batch_size: null
output: outputs/${now:%Y-%m-%d_%H-%M-%S}_${launch_id:}  # for weights without a run

hydra:
  help:
    header: |
      Sweep a trained run. The results go into its folder, or for weights alone into `output`.

      Of these groups it takes sweep, logger and launcher:

      $APP_CONFIG_GROUPS
