defaults:
  - rotation
  - points
