name: scanobjectnn
root: ???
variant: PB_T50_RS
fold: main_split
