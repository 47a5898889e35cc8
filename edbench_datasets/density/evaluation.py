"""Densities from orbitals. A Cartesian Gaussian is a product of one factor for each axis."""

import numpy as np

from ..arrays import Floats
from .basis import Primitives

_BLOCK = 256


def density_at(primitives: Primitives, orbitals: Floats, occupations: Floats, points: Floats) -> Floats:
    """`sum_i occupations[i] * orbital_i(r)^2` at `points` [n, 3], in float64."""
    weights = primitives.weights(orbitals)
    density = np.empty(len(points))
    for start in range(0, len(points), _BLOCK):
        offsets = points[start : start + _BLOCK].T[:, None] - primitives.centres.T[:, :, None]
        radial = np.exp(-np.minimum(primitives.exponents[:, None] * (offsets**2).sum(axis=0), 200))
        terms = radial[primitives.gaussian]
        for axis in range(3):
            for degree in range(primitives.powers.max()):
                raised = np.flatnonzero(primitives.powers[:, axis] > degree)
                terms[raised] *= offsets[axis, primitives.gaussian[raised]]
        density[start : start + _BLOCK] = (terms.T @ weights) ** 2 @ occupations
    return density
