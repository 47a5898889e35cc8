"""Applying a trained model to users' molecules and cubes."""

from .applying import density_fields, property_table, similarity_table
from .reading import Reader

__all__ = ["Reader", "density_fields", "property_table", "similarity_table"]
