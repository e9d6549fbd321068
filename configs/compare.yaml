defaults:
  - quiet
  - _self_
  - override hydra/job_logging: none

runs: outputs
output: null

hydra:
  help:
    header: |
      Set runs side by side. `runs` is a folder, a glob, or a list of them: runs=[a,b].
      The page and the tables go into `output`, by default FOLDER/comparison.
