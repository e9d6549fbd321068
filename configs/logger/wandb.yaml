name: wandb
project: null  # WANDB_PROJECT, or else pcbench
entity: null
group: null
tags: []
mode: auto
samples: false  # whether to upload example clouds
