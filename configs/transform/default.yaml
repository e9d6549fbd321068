point_dropout:
  level: 0.5
scale:
  level: 1.15
  renormalize: false
translation:
  level: 0.05
