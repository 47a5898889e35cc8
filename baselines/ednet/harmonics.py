"""Solid harmonics as polynomials, and their products.

A feature of degree l has 2l + 1 components in the order of `layers.spherical`, so a vector is (y, z, x).
The harmonics are scaled to a mean square of one on the unit sphere.
"""

import math
from functools import cache
from itertools import product

import numpy as np
import torch
from scipy.integrate import lebedev_rule
from torch import Tensor

from edbench_datasets.arrays import Floats, Ints

from ..layers.spherical import degrees, harmonics

XYZ = [2, 0, 1]
"""Where x, y and z stand among a vector's components."""


def unit_harmonics(directions: Tensor, max_degree: int) -> Tensor:
    """[..., (max_degree + 1)^2] for unit `directions` [..., 3]."""
    return harmonics(directions, max_degree) * math.sqrt(4 * math.pi)


def of_degree(degree: int) -> slice:
    return slice(degree**2, (degree + 1) ** 2)


@cache
def polynomials(max_degree: int) -> tuple[Ints, Floats]:
    """The powers [terms, 3] of x, y and z, by rising degree, and r^l Y in those terms [harmonics, terms]."""
    every = product(range(max_degree + 1), repeat=3)
    powers = np.array(sorted((each for each in every if sum(each) <= max_degree), key=sum))
    directions, _, values = _on_sphere(max_degree)
    terms = np.prod(directions[:, None] ** powers, axis=2)
    matrix = np.zeros((values.shape[1], len(powers)))
    for row, degree in enumerate(degrees(max_degree)):
        own = powers.sum(axis=1) == degree
        matrix[row, own] = np.linalg.lstsq(terms[:, own], values[:, row])[0]
    return powers, matrix.round(12)


@cache
def products(degree_in: int, degree_out: int) -> Floats:
    """[out, in, in]: the harmonics in the product of two (Gaunt's coefficients)."""
    _, weights, values = _on_sphere(max(degree_in, degree_out))
    factors, results = (values[:, : (degree + 1) ** 2] for degree in (degree_in, degree_out))
    coefficients: Floats = np.einsum("p,pk,pi,pj->kij", weights, results, factors, factors).round(12)
    return coefficients


def _on_sphere(max_degree: int) -> tuple[Floats, Floats, Floats]:
    """Directions, weights that average a product of three harmonics exactly, and the harmonics there."""
    directions, weights = lebedev_rule(max(3 * max_degree | 1, 3))
    values = unit_harmonics(torch.from_numpy(directions.T), max_degree).numpy()
    return directions.T, weights / weights.sum(), values
