defaults:
  - default
  - _self_

axes:
  rotation:
    mode: elevation_azimuth
