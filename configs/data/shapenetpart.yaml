name: shapenetpart
root: ???
num_points: 2048
