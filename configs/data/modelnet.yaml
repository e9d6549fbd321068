name: modelnet
root: null
mesh_points: 10000
url: https://modelnet.cs.princeton.edu/ModelNet40.zip
checksum: md5:79bcee68fdf02f581938ba15f4cdca51
