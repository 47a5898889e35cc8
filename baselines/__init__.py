"""Baseline models and the runner that trains them."""
