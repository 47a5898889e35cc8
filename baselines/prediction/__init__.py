"""Applying a trained model to users' molecules and cubes."""

MAX_ATOMS = 500
"""By default. xTB's time grows as the cube of the size, and the networks' tables of pairs as its square."""
