defaults:
  - train
  - _self_

output: outputs/check/${data.name}
kernels: true

hydra:
  run:
    dir: ${scratch:}
  sweep:
    dir: ${scratch:}
  help:
    header: |
      Audit a dataset and this installation. It takes the keys of `train`, and heeds `data` and
      `trainer.accelerator`. The contact sheet and the findings go into `output`.
