defaults:
  - lidar
  - _self_

tilt:
  transform: rotation
  level: 2.8
  mode: tilt
scale:
  level: 1.1
jitter:
  level: 0.005
elastic:
  level: 0.05
  wavelength: 0.8
color_jitter:
  level: 0.05
merge:
  level: 0.8
