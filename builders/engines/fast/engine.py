"""The engine's interface: checks, limits and the result."""

import time
from collections.abc import Iterator
from importlib.metadata import version
from itertools import islice

import numpy as np
from pyscf.dft import libxc
from pyscf.dft.LebedevGrid import LEBEDEV_NGRID
from threadpoolctl import threadpool_limits

from edbench_datasets.density.basis import Basis
from edbench_datasets.density.wavefunction import Wavefunction
from edbench_datasets.errors import InputError
from edbench_datasets.molecules.molecule import Molecule

from ...basis_sets import fitting_basis, orbital_basis
from ...recipe import Recipe
from ..base import Limits, NotConverged, Result, out_of_time
from .functional import Functional
from .guess import atomic_orbitals
from .hamiltonian import Hamiltonian
from .newton import descend
from .powers import MAX_FITTING_MOMENTUM, MAX_ORBITAL_MOMENTUM
from .quadrature import RADII, GridLevel, recipe_level
from .scf import Iteration, iterate

_EXTRAPOLATED_STEPS, _NEWTON_STEPS = 50, 20
_ROBUST_EXTRAPOLATED_STEPS, _ROBUST_NEWTON_STEPS = 6, 80
_PATIENCE = 12
_MODEL_ERROR, _SANE_GRADIENT = 5e-3, 1.0
_N_VIRTUAL_LEVELS = 4


class FastEngine:
    """Runs in this process, on one thread."""

    name = "fast"

    def check(self) -> dict[str, str]:
        """Also compiles the kernels, so that no molecule's time limit pays for that."""
        self.run(
            Molecule("hydrogen", np.array([1, 1]), np.array([[0, 0, 0], [0, 0, 1.4]])), Recipe(), Limits()
        )
        return {"pyscf": version("pyscf"), "libxc": libxc.libxc_version(), "numba": version("numba")}

    def run(self, molecule: Molecule, recipe: Recipe, limits: Limits, *, robust: bool = False) -> Result:
        deadline = time.monotonic() + limits.timeout_seconds
        functional = Functional(recipe.functional)
        basis = orbital_basis(molecule.atomic_numbers, recipe)
        fitting = fitting_basis(molecule.atomic_numbers, recipe)
        _require_support(recipe, basis, fitting)
        exact_grid = recipe_level(recipe.radial_points, recipe.spherical_points)
        with threadpool_limits(1):
            hamiltonian = Hamiltonian(molecule, basis, fitting, functional, limits.memory_bytes)
            for iteration in _iterations(hamiltonian, molecule, basis, exact_grid, robust):
                if iteration.converged:
                    return _result(hamiltonian, molecule, basis, iteration)
                if time.monotonic() > deadline:
                    raise out_of_time(limits.timeout_seconds)
        raise NotConverged("the SCF did not converge, even with the second-order solver")


def _require_support(recipe: Recipe, basis: Basis, fitting: Basis) -> None:
    if max(basis) >= len(RADII):
        raise InputError("the fast engine stops at krypton; use --engine psi4")
    if recipe.spherical_points not in LEBEDEV_NGRID[1:]:
        raise InputError(f"there is no Lebedev grid of {recipe.spherical_points} points")
    for shells, highest in (basis, MAX_ORBITAL_MOMENTUM), (fitting, MAX_FITTING_MOMENTUM):
        if any(own[-1].angular_momentum > highest for own in shells.values()):
            raise InputError("the fast engine stops at g orbitals and i fitting functions; use --engine psi4")


def _iterations(
    hamiltonian: Hamiltonian, molecule: Molecule, basis: Basis, exact_grid: GridLevel, robust: bool
) -> Iterator[Iteration]:
    """Extrapolated steps until they stall, then second-order ones from the best orbitals reached."""
    lowest, least_gradient, start, since_progress = np.inf, np.inf, [], 0
    extrapolated = iterate(hamiltonian, atomic_orbitals(molecule.atomic_numbers, basis), exact_grid)
    for iteration in islice(extrapolated, _ROBUST_EXTRAPOLATED_STEPS if robust else _EXTRAPOLATED_STEPS):
        yield iteration
        # The uncorrected model ranks all iterations on one scale, to within its own error.
        energy, gradient = iteration.state.energy, iteration.gradient
        lower = energy < lowest - _MODEL_ERROR and gradient < max(least_gradient, _SANE_GRADIENT)
        closer = energy < lowest + _MODEL_ERROR and gradient < 0.8 * least_gradient
        since_progress += 1
        if lower or closer:
            start, least_gradient, since_progress = iteration.state.orbitals, gradient, 0
            lowest = min(lowest, energy)
        if since_progress > _PATIENCE:
            break
    del extrapolated
    yield from islice(
        descend(hamiltonian, start, exact_grid), _ROBUST_NEWTON_STEPS if robust else _NEWTON_STEPS
    )


def _result(hamiltonian: Hamiltonian, molecule: Molecule, basis: Basis, final: Iteration) -> Result:
    occupied = hamiltonian.occupied(final.orbitals)
    density = np.array([spin @ spin.T for spin in occupied])
    one_electron, two_electron, semilocal = hamiltonian.energies(final.state, density)
    mole = hamiltonian.integrals.mole
    nuclear_repulsion = float(mole.energy_nuc())
    with mole.with_common_origin(np.average(molecule.positions, axis=0, weights=molecule.atomic_numbers)):
        dipole = -2 * np.tensordot(hamiltonian.integrals.matrix("int1e_r"), density.mean(axis=0))
    alpha, beta = occupied[0], occupied[-1]
    spin = (molecule.multiplicity - 1) / 2
    contamination = molecule.n_beta - np.sum((alpha.T @ hamiltonian.overlap @ beta) ** 2)
    return Result(
        nuclear_repulsion=nuclear_repulsion,
        one_electron=one_electron,
        two_electron=two_electron,
        exchange_correlation=semilocal,
        total_energy=nuclear_repulsion + one_electron + two_electron + semilocal,
        alpha_levels=final.levels[0][: molecule.n_alpha + _N_VIRTUAL_LEVELS],
        beta_levels=final.levels[-1][: molecule.n_beta + _N_VIRTUAL_LEVELS],
        dipole=dipole,
        spin_squared=float(spin * (spin + 1) + contamination) if spin else 0.0,
        wavefunction=Wavefunction(
            molecule.atomic_numbers, molecule.positions, basis, alpha, beta if spin else None
        ),
    )
