"""The level of theory and the density grid, defined once for every engine."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Recipe:
    """EDBench's settings by default. Lengths are in Bohr."""

    functional: str = "B3LYP"
    basis: str = "6-31G**"
    sulfur_basis: str = "6-31+G**"
    radial_points: int = 75
    spherical_points: int = 302
    grid_spacing: float = 0.4
    grid_padding: float = 4.0
