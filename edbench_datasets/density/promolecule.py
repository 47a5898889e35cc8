"""The promolecule: the sum of spherical free-atom densities, which knows nothing of bonding."""

from functools import cache
from importlib.resources import files

import numpy as np
import pyarrow.parquet as pq
from numpy.typing import ArrayLike

from ..arrays import Floats, Ints
from ..errors import InputError
from .grid import Grid
from .wavefunction import Wavefunction

FREE_ATOMS = files("edbench_datasets") / "data" / "free_atoms.parquet"

# Each atom's density is tabulated against r^2 + _FLOOR. The leading bits of that float64 are its row number,
# which gives logarithmic knots, 512 to an octave, without a square root or a logarithm per point.
_FLOOR, _CEILING = 2.0**-24, 2.0**10
_SHIFT = 52 - 9
_FIRST_ROW, _LAST_ROW = (np.array([_FLOOR, _CEILING]).view(np.int64) >> _SHIFT).tolist()
_PAIRS_PER_BLOCK = 2**14
# On a grid, an atom is left out where its density is below this.
_NEGLIGIBLE = 1e-12


def promolecule_density(atomic_numbers: ArrayLike, positions: ArrayLike, points: ArrayLike) -> Floats:
    """The density [n] of neutral, non-interacting atoms at `points` [n, 3]. Lengths are in Bohr."""
    elements, atoms = np.asarray(atomic_numbers), np.asarray(positions, np.float64)
    centre = atoms.mean(axis=0)
    atoms = atoms - centre
    # |r - R|^2 + _FLOOR is the product of (-2R, 1, R^2 + _FLOOR) and (r, r^2, 1).
    left = np.column_stack([-2 * atoms, np.ones(len(atoms)), (atoms**2).sum(axis=1) + _FLOOR])
    points = np.asarray(points).reshape(-1, 3)
    right = np.ones((5, len(points)))
    np.subtract(points.T, centre[:, None], out=right[:3])
    np.einsum("kn,kn->n", right[:3], right[:3], out=right[3])
    density = np.zeros(len(points))
    for element in np.unique(elements).tolist():
        of_element = left[elements == element]
        block = _PAIRS_PER_BLOCK // len(of_element) + 1
        for start in range(0, len(points), block):
            squares = of_element @ right[:, start : start + block]
            density[start : start + block] += _free_density(element, squares).sum(axis=0)
    return density


def promolecule_on_grid(atomic_numbers: Ints, positions: Floats, grid: Grid) -> Floats:
    """The same density [nx, ny, nz]. Each atom visits only the voxels near it, so the cost is linear."""
    density, axes = np.zeros(grid.shape), grid.axes()
    for element, position in zip(atomic_numbers.tolist(), positions, strict=True):
        reach = _reach(element)
        offsets = [axis - centre for axis, centre in zip(axes, position, strict=True)]
        box = tuple(slice(*each.searchsorted([-reach, reach])) for each in offsets)
        x, y, z = (each[part] ** 2 for each, part in zip(offsets, box, strict=True))
        across = y[:, None] + z + _FLOOR
        for plane, square in zip(density[box], x, strict=True):
            plane += _free_density(element, across + square)
    return density


def _free_density(element: int, squares: Floats) -> Floats:
    """An atom's density at squared distances that include `_FLOOR`. It takes their place in memory."""
    intercepts, slopes = _radial_table(element)
    rows = squares.view(np.int64) >> _SHIFT
    rows -= _FIRST_ROW
    squares *= slopes.take(rows, mode="clip")
    squares += intercepts.take(rows, mode="clip")
    return squares


@cache
def _reach(element: int) -> float:
    radii = np.arange(0, _CEILING**0.5, 0.25)
    density = promolecule_density([element], np.zeros((1, 3)), np.outer(radii, [0, 0, 1]))
    return float(radii[density > _NEGLIGIBLE].max()) + 0.25


@cache
def free_atoms() -> dict[int, Wavefunction]:
    """The spherical atoms by atomic number. An orbital's squared norm is its fractional occupation."""
    with FREE_ATOMS.open("rb") as stream:
        rows = pq.ParquetFile(stream).read(use_threads=False).to_pylist()
    return {row["atomic_numbers"][0]: Wavefunction.from_row(row) for row in rows}


@cache
def _radial_table(element: int) -> tuple[Floats, Floats]:
    """The intercept and slope of the density on each interval; the last, for all beyond, is zero."""
    if element not in free_atoms():
        raise InputError(f"free-atom densities cover H to Kr, and not atomic number {element}")
    knots = (np.arange(_FIRST_ROW, _LAST_ROW + 1) << _SHIFT).view(np.float64)
    density = free_atoms()[element].density(np.outer(np.sqrt(knots - _FLOOR), [0, 0, 1]))
    slopes = np.diff(density) / np.diff(knots)
    return np.append(density[:-1] - slopes * knots[:-1], 0), np.append(slopes, 0)
