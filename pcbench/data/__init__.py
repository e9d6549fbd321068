"""Datasets, their cache and their splits."""
