axes: {}
