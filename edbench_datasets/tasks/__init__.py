"""Task specifications and the kinds of task."""
