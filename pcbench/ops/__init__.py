"""Fast operations, each kernel beside its op."""
