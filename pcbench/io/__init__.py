"""Point-cloud, mesh and image files. Needs no torch."""
