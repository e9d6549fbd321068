# worst_case_accuracy counts a cloud only if all of its rotations are answered right.
name: worst_rotation
repeats: 10
axes:
  rotation:
    levels: [0, 30, 180]
    mode: null
