defaults:
  - quiet
  - scoring
  - _self_
  - override hydra/job_logging: none

input: ???  # a file or a folder
output: null  # by default predictions.csv, or the folder predictions
format: null  # ply, las, laz, npy, scannet or semantickitti
category: null  # of a part model's inputs
columns: null  # of tables that do not name theirs
up_axis: null  # of the inputs, if it is not that of the training data
runners_up: 2

hydra:
  help:
    header: |
      Label files with a trained model. It needs no labels and no training data.
