# What eval and predict share.
run: ???  # a run folder, a checkpoint, a published model's name or file, or hf://OWNER/REPO
checkpoint: best
allow: null  # the import path of a model class that is not pcbench's own
model:
  backend: null
trainer:
  accelerator: auto
# Null keeps the run's own value.
evaluation:
  precision: null
  votes: null
  fragments: null
  tile_points: null
  batch_points: null
