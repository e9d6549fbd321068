"""Point-cloud and mesh files. Needs no torch."""
