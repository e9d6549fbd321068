defaults:
  - wolfmix
  - _self_

warp:
  level: 0.5
thinning:
  level: 0.97
