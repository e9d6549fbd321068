"""The run folder, and scores and statistics from its counts. Needs no torch."""
