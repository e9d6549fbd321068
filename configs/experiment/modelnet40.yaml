# @package _global_
# PointNet on ModelNet40 within half an hour of one core. With T-Nets and mild augmentation the
# training loss reaches its floor, so this has no T-Nets and the augmentation of yanx27's port.
defaults:
  - modelnet40_tnet
  - _self_

model:
  tnet: false
transform:
  point_dropout:
    level: 0.875
  scale:
    level: 1.25
  translation:
    level: 0.1
trainer:
  max_epochs: 70
