name: scanobjectnn
root: ???
variant: PB_T50_RS
fold: main_split
val_fraction: 0  # the PB variants' copies of one object would land on both sides
