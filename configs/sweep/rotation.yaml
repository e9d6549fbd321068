axes:
  rotation:
    levels: [0, 15, 30, 45, 60, 90, 135, 180]
    mode: null  # so3 for objects, up for scenes
