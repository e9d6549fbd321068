"""Classical baselines: features, an encoding and a classifier."""
