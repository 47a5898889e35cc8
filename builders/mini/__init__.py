"""Rebuilding the bundled release: `python -m edbench_builders.mini WORK DESTINATION`."""
