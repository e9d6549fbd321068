corruptions: true
baseline: null  # a run to measure mCE against
root: null  # the released files of ModelNet-C or ModelNet40-C
