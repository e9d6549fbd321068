# @package _global_
# A Slurm job for each job of a multirun. Add hydra.launcher.partition=... and the like.
defaults:
  - override /hydra/launcher: submitit_slurm

hydra:
  launcher:
    timeout_min: 1440
    nodes: ${oc.select:trainer.num_nodes,1}
    tasks_per_node: 1  # pcbench starts a node's other ranks itself
    gpus_per_node: ${oc.select:trainer.devices,1}
    cpus_per_task: 8
    mem_gb: 32
    max_num_timeout: 10  # a job that runs out of time is queued again, and resumes
