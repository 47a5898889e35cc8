"""Overlap and dipole integrals. Both are products of integrals along the three axes."""

import numpy as np

from ..arrays import Floats
from .basis import Primitives


def overlap_matrix(primitives: Primitives) -> Floats:
    """S, [n_functions, n_functions]."""
    return _moment_matrix(primitives, (0, 0, 0))


def position_matrices(primitives: Primitives) -> Floats:
    """The integrals of x, y and z between basis functions, [3, n_functions, n_functions]."""
    return np.stack([_moment_matrix(primitives, moment) for moment in ((1, 0, 0), (0, 1, 0), (0, 0, 1))])


def _moment_matrix(primitives: Primitives, moment: tuple[int, int, int]) -> Floats:
    terms = np.outer(primitives.coefficients, primitives.coefficients)
    for axis in range(3):
        terms *= _along_axis(primitives, axis, moment[axis])
    starts = np.searchsorted(primitives.function, np.arange(primitives.n_functions))
    return np.add.reduceat(np.add.reduceat(terms, starts, axis=0), starts, axis=1)


def _along_axis(primitives: Primitives, axis: int, moment: int) -> Floats:
    """The integrals of x^moment between the terms' factors, by Gauss-Hermite quadrature, which is exact."""
    top = int(primitives.powers.max())
    factors, of_term = np.unique(
        primitives.gaussian * (top + 1) + primitives.powers[:, axis], return_inverse=True
    )
    gaussian, power = np.divmod(factors, top + 1)
    centre, exponent = primitives.centres[gaussian, axis, None], primitives.exponents[gaussian, None]
    total = exponent + exponent.T
    middle = (exponent * centre + (exponent * centre).T) / total
    width = 1 / np.sqrt(total)
    integrals = np.zeros_like(total)
    for node, weight in zip(*np.polynomial.hermite.hermgauss(top + 1), strict=True):
        x = middle + node * width
        polynomial = np.ones_like(x)
        for degree in range(top):
            polynomial[power > degree] *= (x - centre)[power > degree]
        integrals += weight * polynomial * polynomial.T * x**moment
    integrals *= width * np.exp(-np.minimum(exponent * exponent.T / total * (centre - centre.T) ** 2, 100))
    return integrals[of_term][:, of_term]
