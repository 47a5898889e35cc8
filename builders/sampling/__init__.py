"""Choosing and splitting the molecules of each task."""
