name: arrays
root: ???
class_names: null
