"""Views of run folders. Needs no torch."""
