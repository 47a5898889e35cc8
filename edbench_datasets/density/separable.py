"""Densities on grids.

A Cartesian Gaussian is a product of one factor for each axis, so on a grid an orbital is a sum of rows,

    orbital_i(x, y, z) = sum_k X_k(x) Y_k(y) Z_ki(z),

with one row k for each Gaussian and pair of x and y powers. Exponentials are then needed only along the axes,
the sum is a matrix product, and the factors' maxima tell which rows matter in which part of the grid.
"""

from collections.abc import Iterator

import numpy as np
from numpy.typing import DTypeLike

from ..arrays import Floats, Ints
from .basis import Primitives
from .grid import Grid
from .points import portable_density_at

_TILE = 12
_BLOCK = 512
# Rows with a smaller amplitude in a tile are left out of a full grid.
_GRID_CUTOFF = 2e-7
# Cutoffs for a cloud's two passes, as shares of the amplitude at its threshold.
_ROUGH_CUTOFF, _FINE_CUTOFF = 1e-2, 1e-13
# A bound on the relative error of the fine pass, on any machine.
_FINE_ERROR = 2e-11


def density_on_grid(primitives: Primitives, weights: Floats, signs: Floats, grid: Grid) -> Floats:
    """`sum_i signs[i] * orbital_i(r)^2`, [nx, ny, nz], in float32."""
    density = np.zeros(grid.shape, np.float32)
    negative = signs < 0
    for tile, amplitudes, _ in _Rows(primitives, weights, grid).tiles(_GRID_CUTOFF):
        if negative.any():
            density[tile] = np.square(amplitudes, out=amplitudes) @ signs.astype(np.float32)
        else:
            density[tile] = np.vecdot(amplitudes, amplitudes)
    return density


def voxels_above(primitives: Primitives, weights: Floats, grid: Grid, threshold: float) -> tuple[Ints, Floats]:
    """The numbers and float32 densities of the voxels that reach `threshold`: the same on every machine.

    A rough pass with a bounded error finds the candidates, and a float64 pass evaluates them. Its last bits
    depend on the machine, so the rare values that lie next to a float32 rounding boundary are computed again
    in portable arithmetic.
    """
    rows = _Rows(primitives, weights, grid)
    amplitude = float(np.sqrt(threshold))
    voxels = rows.candidates(amplitude) if threshold > 0 else np.arange(grid.n_voxels)
    density = rows.density(voxels, _FINE_CUTOFF * amplitude)
    low, high = ((density * (1 + error)).astype(np.float32) for error in (-_FINE_ERROR, _FINE_ERROR))
    doubtful = np.flatnonzero(low != high)
    for start in range(0, len(doubtful), _BLOCK):
        block = doubtful[start : start + _BLOCK]
        low[block] = portable_density_at(primitives, weights, grid.points(voxels[block]))
    kept = low >= np.float32(threshold)
    return voxels[kept], low[kept]


class _Rows:
    """The factors of a molecule's orbitals on a grid.

    Attributes:
        x, y: [nx, n_rows] and [ny, n_rows].
        z, weights: [n_rows, nz, n_powers] and [n_rows, n_powers, n_orbitals], whose product is Z.
        z_norm: [nz, n_rows], the length of Z over the orbitals.
    """

    def __init__(self, primitives: Primitives, weights: Floats, grid: Grid):
        n_powers = int(primitives.powers.max()) + 1
        shape = (len(primitives.exponents), n_powers, n_powers)
        x_power, y_power, z_power = primitives.powers.T
        rows, of_term = np.unique(np.ravel_multi_index((primitives.gaussian, x_power, y_power), shape), return_inverse=True)
        gaussian, x_power, y_power = np.unravel_index(rows, shape)
        x, y, z = (_axis_factors(primitives, axis, planes, n_powers) for axis, planes in enumerate(grid.axes()))
        self.shape = grid.shape
        self.x, self.y = x[gaussian, :, x_power].T.copy(), y[gaussian, :, y_power].T.copy()
        self.z = z[gaussian]
        self.weights = np.zeros((len(rows), n_powers, weights.shape[1]))
        slots = (of_term * n_powers + z_power)[:, None] * weights.shape[1] + np.arange(weights.shape[1])
        np.add.at(self.weights.reshape(-1), slots.ravel(), weights.ravel())
        gram = self.weights @ self.weights.transpose(0, 2, 1)
        self.z_norm = np.sqrt(np.abs(np.einsum("kzc,kzc->zk", self.z @ gram, self.z)))

    def tiles(self, cutoff: float, floor: float = 0) -> Iterator[tuple[tuple[slice, ...], Floats, float]]:
        """Each tile's place, its float32 orbitals [x, y, z, n_orbitals], and a bound on their error's length.

        Rows below `cutoff` are left out, and so are the tiles whose amplitude is certainly below `floor`.
        """
        x, y, z, weights = (_flushed(factor, np.float32) for factor in (self.x, self.y, self.z, self.weights))
        (x_parts, x_peaks), (y_parts, y_peaks), (z_parts, z_peaks) = map(_split, (self.x, self.y, self.z_norm))
        for z_part, z_peak in zip(z_parts, z_peaks, strict=True):
            slab = z[:, z_part] @ weights
            for x_part, x_peak in zip(x_parts, x_peaks, strict=True):
                bounds = y_peaks * (x_peak * z_peak)
                needed = bounds > cutoff
                totals, errors = bounds.sum(axis=1), np.where(needed, 0, bounds).sum(axis=1)
                for column in np.flatnonzero(totals > max(floor, cutoff)):
                    y_part, rows = y_parts[column], np.flatnonzero(needed[column])
                    across = x[x_part].take(rows, axis=1)[:, None] * y[y_part].take(rows, axis=1)
                    amplitudes = np.tensordot(across, slab.take(rows, axis=0), axes=1)
                    # The second part covers float32 rounding.
                    yield (x_part, y_part, z_part), amplitudes, errors[column] + 1e-4 * totals[column] + 1e-6

    def candidates(self, amplitude: float) -> Ints:
        """The numbers of all voxels whose density reaches `amplitude` squared, and of a few more."""
        found = np.zeros(self.shape, bool)
        for tile, amplitudes, error in self.tiles(_ROUGH_CUTOFF * amplitude, floor=0.999 * amplitude):
            found[tile] = np.vecdot(amplitudes, amplitudes) >= max(amplitude - error, 0) ** 2
        return np.flatnonzero(found)

    def density(self, voxels: Ints, cutoff: float) -> Floats:
        """The float64 density at `voxels`, one z plane at a time."""
        density = np.empty(len(voxels))
        order = np.argsort(voxels % self.shape[2], kind="stable")
        ends = np.cumsum(np.bincount(voxels % self.shape[2]))
        bounds = self.z_norm * (np.abs(self.x).max(axis=0) * np.abs(self.y).max(axis=0))
        for plane, members in enumerate(np.split(order, ends[:-1])):
            if len(members) == 0:
                continue
            rows = np.flatnonzero(bounds[plane] > cutoff)
            x, y = self.x.take(rows, axis=1), self.y.take(rows, axis=1)
            weights = (self.z[rows, plane, None] @ self.weights[rows])[:, 0]
            for start in range(0, len(members), _BLOCK):
                block = members[start : start + _BLOCK]
                i, j = np.divmod(voxels[block] // self.shape[2], self.shape[1])
                across = x.take(i, axis=0)
                across *= y.take(j, axis=0)
                amplitudes = across @ weights
                density[block] = np.vecdot(amplitudes, amplitudes)
        return density


def _axis_factors(primitives: Primitives, axis: int, planes: Floats, n_powers: int) -> Floats:
    """x^a exp(-exponent x^2), [n_gaussians, n_planes, n_powers]."""
    offsets = planes - primitives.centres[:, axis, None]
    factors = [np.exp(-np.minimum(primitives.exponents[:, None] * offsets**2, 200))]
    for _ in range(1, n_powers):
        factors.append(factors[-1] * offsets)
    return np.stack(factors, axis=-1)


def _flushed(factor: Floats, dtype: DTypeLike) -> Floats:
    """Without the tiny values whose products would be subnormal, and so slow."""
    return np.where(np.abs(factor) > 1e-11, factor, 0).astype(dtype)


def _split(factor: Floats) -> tuple[list[slice], Floats]:
    """Even runs of planes, and each row's largest size in each run, [n_runs, n_rows]."""
    n_runs = -(-len(factor) // _TILE)
    edges = np.arange(n_runs + 1) * len(factor) // n_runs
    return list(map(slice, edges[:-1], edges[1:])), np.maximum.reduceat(np.abs(factor), edges[:-1], axis=0)
