defaults:
  - rotation_points
  - _self_

cross: false
