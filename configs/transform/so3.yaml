defaults:
  - default
  - _self_

rotation:
  level: 180
  mode: so3
