"""The evaluator and the sweep."""
