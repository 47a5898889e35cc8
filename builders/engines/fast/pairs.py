"""Which products of basis functions matter."""

import numpy as np

from edbench_datasets.arrays import Bools, Floats, Ints

from .shells import Shells


def primitive_overlaps(shells: Shells) -> Floats:
    """[n_primitives, n_primitives]: an estimate of the absolute charge in each product."""
    counts = np.diff(shells.first_primitive)
    largest = np.zeros((shells.momentum.max() + 1, len(shells.exponents)))
    for group, (start, count) in enumerate(zip(shells.first_primitive[:-1], counts, strict=True)):
        for shell in range(shells.first_shell[group], shells.first_shell[group + 1]):
            own = largest[shells.momentum[shell], start : start + count]
            np.maximum(own, np.abs(shells.coefficients[shell, :count]), out=own)
    centres = shells.positions[np.repeat(shells.atom, counts)]
    distance = np.linalg.norm(centres[:, None] - centres, axis=2)
    total = np.add.outer(shells.exponents, shells.exponents)
    reach = distance * shells.exponents / total + np.sqrt(0.5 / total)
    height = np.max([row[:, None] * reach**momentum for momentum, row in enumerate(largest)], axis=0)
    decay = np.exp(-np.outer(shells.exponents, shells.exponents) / total * distance**2)
    overlaps: Floats = height * height.T * (np.pi / total) ** 1.5 * decay
    return np.maximum(overlaps, overlaps.T)


def function_overlaps(shells: Shells, primitives: Floats) -> Floats:
    """[n_basis, n_basis]: the largest of `primitive_overlaps`, the same throughout a pair of groups."""
    starts = shells.first_primitive[:-1]
    groups = np.maximum.reduceat(np.maximum.reduceat(primitives, starts, axis=0), starts, axis=1)
    overlaps: Floats = groups[np.ix_(shells.group_of_function, shells.group_of_function)]
    return overlaps


def number_pairs(kept: Bools, start: int = 0) -> Ints:
    """[n_basis, n_basis], symmetric: consecutive numbers along the kept lower triangle, -1 elsewhere."""
    first, second = np.nonzero(np.tril(kept))
    rows = np.full(kept.shape, -1)
    rows[first, second] = rows[second, first] = start + np.arange(len(first))
    return rows
