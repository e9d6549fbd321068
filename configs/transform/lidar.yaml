rotation:
  level: 180
  mode: up
flip:
  level: 0.5
scale:
  level: 1.05
