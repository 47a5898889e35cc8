"""The semilocal part of a functional, integrated on a grid."""

from collections.abc import Iterator

import numpy as np
from pyscf.dft import libxc

from edbench_datasets.arrays import Floats, Ints
from edbench_datasets.errors import InputError

from .basis_values import BasisValues, add_potential, evaluate_basis, grid_density, groups_in_reach
from .quadrature import GridLevel, build_grid
from .shells import Shells

# Psi4's names, spelled out in libxc's terms because PySCF reads some of them differently.
_FUNCTIONALS = {
    "B3LYP": "HYB_GGA_XC_B3LYP",
    "B3LYP5": "HYB_GGA_XC_B3LYP5",
    "B3PW91": "HYB_GGA_XC_B3PW91",
    "BLYP": "GGA_X_B88,GGA_C_LYP",
    "PBE": "GGA_X_PBE,GGA_C_PBE",
    "PBE0": "HYB_GGA_XC_PBEH",
}
_BLOCKS_PER_BATCH = 16


class Functional:
    def __init__(self, name: str):
        if name.upper() not in _FUNCTIONALS:
            raise InputError(
                f"the fast engine has no functional {name!r}; use {', '.join(_FUNCTIONALS)}, or --engine psi4"
            )
        self._code = _FUNCTIONALS[name.upper()]
        self.exact_exchange = float(libxc.hybrid_coeff(self._code))

    def evaluate(self, density: Floats) -> tuple[Floats, Floats]:
        """Energy per volume [n], and its derivatives by each spin's density and gradient [n_spins, 4, n].

        A single spin stands for both.
        """
        potential = np.empty_like(density)
        if len(density) == 1:
            total = 2 * density[0]
            energy, (by_density, by_square, *_), *_ = libxc.eval_xc(self._code, total)
            potential[0, 0], potential[0, 1:] = by_density, 2 * by_square * total[1:]
            return energy * total[0], potential
        energy, (by_density, by_square, *_), *_ = libxc.eval_xc(self._code, density, spin=1)
        potential[:, 0] = by_density.T
        for spin in (0, 1):
            potential[spin, 1:] = (
                2 * by_square[:, 2 * spin] * density[spin, 1:] + by_square[:, 1] * density[1 - spin, 1:]
            )
        return energy * density[:, 0].sum(axis=0), potential


class GridIntegrator:
    """One grid. With `keep`, its basis values are stored for repeated use."""

    def __init__(
        self,
        atomic_numbers: Ints,
        shells: Shells,
        level: GridLevel,
        sensitivity: Floats,
        *,
        keep: bool = False,
    ):
        self._shells = shells
        self._points, self._weights = build_grid(atomic_numbers, shells.positions, level)
        self._in_reach = groups_in_reach(shells, self._points, level.value_cutoff / sensitivity)
        self._kept = list(self._batches()) if keep else None

    def _batches(self) -> Iterator[tuple[BasisValues, Floats]]:
        for start in range(0, len(self._points), _BLOCKS_PER_BATCH):
            blocks = slice(start, start + _BLOCKS_PER_BATCH)
            yield (
                evaluate_basis(self._shells, self._points[blocks], self._in_reach[blocks]),
                self._weights[blocks].ravel(),
            )

    def integrate(self, functional: Functional, occupied: list[Floats]) -> tuple[float, Floats]:
        """The energy, and the potential [n_spins, n_basis, n_basis], of each spin's orbitals."""
        orbitals = [np.ascontiguousarray(spin, np.float32) for spin in occupied]
        n_basis = len(orbitals[0])
        energy, matrices = 0.0, np.zeros((len(orbitals), n_basis, n_basis))
        for basis, weights in self._kept or self._batches():
            density = np.zeros((len(orbitals), 4, len(weights)))
            for spin, coefficients in enumerate(orbitals):
                if coefficients.size:
                    grid_density(basis, coefficients, density[spin])
            per_volume, potential = functional.evaluate(density)
            energy += float(weights @ per_volume)
            potential *= weights
            potential[:, 0] /= 2
            for spin, matrix in zip(potential.astype(np.float32), matrices, strict=True):
                add_potential(basis, spin, matrix)
        return energy, matrices + matrices.transpose(0, 2, 1)
