axes:
  points:
    levels: null  # 16, 32, 50, 100, 256, 512, 1024, 2048, 4096, 10000, as far as the data goes
