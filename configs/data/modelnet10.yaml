name: modelnet10
root: null
mesh_points: 10000
url: https://3dvision.princeton.edu/projects/2014/3DShapeNets/ModelNet10.zip
checksum: md5:18f4c73879802c35aa6178f8e773a99e
