"""Choosing and splitting the molecules of each task."""

MAX_MOLECULES = 50_000
