name: shape_parts
train_per_class: 60
test_per_class: 20
mesh_points: 2048
