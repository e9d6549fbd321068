name: shapes
train_per_class: 160
test_per_class: 50
mesh_points: 2048
