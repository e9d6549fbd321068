# Trains on none of ModelNet-C's jitter, dropout, added points or rotation.
warp:
  level: 1.0
mix:
  level: 0.5
scale:
  level: 1.15
  renormalize: false
translation:
  level: 0.05
