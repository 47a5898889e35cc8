"""A trust-region Newton solver, for the fields that extrapolation does not converge.

Energy and gradient are exact at every step. The model supplies the curvature, by finite differences.
"""

from collections.abc import Iterator

import numpy as np
from scipy.linalg import expm

from edbench_datasets.arrays import Floats

from .hamiltonian import Hamiltonian, State
from .quadrature import GridLevel
from .scf import CONVERGED, Iteration

_ENERGY_NOISE = 1e-5
_DIFFERENCE_STEP = 5e-3
_LEAST_GAP = 0.05
_MOST_PRODUCTS = 25


def descend(hamiltonian: Hamiltonian, orbitals: list[Floats], exact_grid: GridLevel) -> Iterator[Iteration]:
    """Steps without end; none raises the energy by more than rounding."""
    best, radius = _Point(hamiltonian, orbitals, exact_grid), 0.3
    while True:
        gradient = float(np.linalg.norm(hamiltonian.commutator(best.state)))
        yield Iteration(best.state, best.orbitals, best.levels, gradient, gradient < CONVERGED)
        step, length, predicted = best.step(radius)
        trial = _Point(hamiltonian, best.rotated(step), exact_grid)
        change = trial.energy - best.energy
        if change > 0.25 * predicted + _ENERGY_NOISE:
            radius = length / 3
        elif change < 0.75 * predicted:
            radius = min(max(radius, 2 * length), 0.5)
        if change < _ENERGY_NOISE:
            best = trial
        else:
            hamiltonian.correct(best.state, exact_grid)


class _Point:
    """Orbitals that diagonalise the exact operator within the occupied and within the virtual space."""

    def __init__(self, hamiltonian: Hamiltonian, orbitals: list[Floats], exact_grid: GridLevel):
        self._hamiltonian = hamiltonian
        self.state = hamiltonian.evaluate(orbitals)
        # The correction is exact for the first virtual orbitals, which must therefore be the lowest.
        self._canonicalise()
        hamiltonian.correct(self.state, exact_grid)
        self._canonicalise()
        self.energy = sum(hamiltonian.energies(self.state, self.state.coulomb.density))
        self._gradient = self._gradient_at(self.state)

    def _canonicalise(self) -> None:
        self.orbitals, self.levels, gaps = [], [], []
        focks = self.state.fock + self._hamiltonian.correction
        for spin, count, fock in zip(self.state.orbitals, self._hamiltonian.counts, focks, strict=True):
            occupied, virtual = np.hsplit(spin, [count])
            low, within_occupied = np.linalg.eigh(occupied.T @ fock @ occupied)
            high, within_virtual = np.linalg.eigh(virtual.T @ fock @ virtual)
            self.orbitals.append(np.hstack([occupied @ within_occupied, virtual @ within_virtual]))
            self.levels.append(np.concatenate([low, high]))
            gaps.append(np.subtract.outer(high, low).ravel())
        self._scale = np.sqrt(np.maximum(np.concatenate(gaps), _LEAST_GAP))
        self.state = self.state._replace(orbitals=self.orbitals)

    def _gradient_at(self, state: State) -> Floats:
        """Of the energy per electron of a spin orbital, by the scaled rotation angles."""
        spins = zip(
            state.orbitals, self._hamiltonian.counts, state.fock + self._hamiltonian.correction, strict=True
        )
        blocks = [(spin[:, count:].T @ (fock @ spin[:, :count])).ravel() for spin, count, fock in spins]
        gradient: Floats = np.concatenate(blocks) / self._scale
        return gradient

    def rotated(self, step: Floats) -> list[Floats]:
        angles, turned = step / self._scale, []
        for spin, count in zip(self.orbitals, self._hamiltonian.counts, strict=True):
            generator = np.zeros_like(spin)
            own, angles = np.split(angles, [(len(spin) - count) * count])
            generator[count:, :count] = own.reshape(len(spin) - count, count)
            turned.append(spin @ expm(generator - generator.T))
        return turned

    def _curvature_times(self, direction: Floats) -> Floats:
        size = _DIFFERENCE_STEP / np.linalg.norm(direction / self._scale)
        nearby = self._gradient_at(self._hamiltonian.evaluate(self.rotated(size * direction)))
        product: Floats = (nearby - self._gradient) / size
        return product

    def step(self, radius: float) -> tuple[Floats, float, float]:
        """Steihaug's conjugate gradients: the step, its length and the predicted change of energy."""
        step, residual = np.zeros_like(self._gradient), self._gradient
        direction = -residual
        for _ in range(_MOST_PRODUCTS):
            product = self._curvature_times(direction)
            curvature, squared, along = direction @ product, direction @ direction, step @ direction
            to_edge = (np.sqrt(along**2 + squared * (radius**2 - step @ step)) - along) / squared
            size = min(residual @ residual / curvature, to_edge) if curvature > 0 else to_edge
            step, previous, residual = step + size * direction, residual, residual + size * product
            if size == to_edge or np.linalg.norm(residual) < 0.05 * np.linalg.norm(self._gradient):
                break
            direction = (residual @ residual) / (previous @ previous) * direction - residual
        predicted = 2 / len(self.orbitals) * step @ (self._gradient + residual)
        return step, float(np.linalg.norm(step)), float(predicted)
