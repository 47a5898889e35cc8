"""The self-consistent field: iterate on the model, and correct it twice or more on the way."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from edbench_datasets.arrays import Floats

from .diis import Extrapolation
from .hamiltonian import Hamiltonian, State
from .quadrature import MEDIUM, GridLevel

# Gradient norms at which the model is first corrected, is made exact, and has converged.
_FIRST_CORRECTION, _EXACT_CORRECTION, CONVERGED = 3e-2, 2e-3, 1e-4
# How far the density may move from where the operator was exact.
_TRUSTED_DISTANCE = 4e-3


class Iteration(NamedTuple):
    """The latest state, and the orbitals and levels [per spin] that follow from it."""

    state: State
    orbitals: list[Floats]
    levels: list[Floats]
    gradient: float
    converged: bool


def iterate(hamiltonian: Hamiltonian, guess: Floats, exact_grid: GridLevel) -> Iterator[Iteration]:
    """Iterations without end, from a density given as C @ C.T."""
    orbitals = [np.linalg.eigh(hamiltonian.first_fock(guess))[1]] * len(hamiltonian.counts)
    return _iterate(hamiltonian, orbitals, exact_grid, exact_at=None)


def resume(hamiltonian: Hamiltonian, state: State, exact_grid: GridLevel) -> Iterator[Iteration]:
    """Iterations without end, from the state at which the operator was last made exact."""
    return _iterate(hamiltonian, state.orbitals, exact_grid, exact_at=state)


def _iterate(
    hamiltonian: Hamiltonian, orbitals: list[Floats], exact_grid: GridLevel, exact_at: State | None
) -> Iterator[Iteration]:
    history = Extrapolation(hamiltonian)
    corrected = exact_at is not None
    while True:
        state = hamiltonian.evaluate(orbitals)
        history.add(state)
        moved = np.inf if exact_at is None else hamiltonian.distance(state, exact_at)
        if corrected and history.gradient < (_EXACT_CORRECTION if exact_at is None else 3 * CONVERGED):
            if moved > _TRUSTED_DISTANCE:
                hamiltonian.correct(state, exact_grid)
                history.refresh()
                exact_at, moved = state, 0.0
        elif not corrected and history.gradient < _FIRST_CORRECTION:
            hamiltonian.correct(state, MEDIUM)
            history.refresh()
            corrected = True
        levels, vectors = np.linalg.eigh(history.extrapolate())
        orbitals = list(vectors)
        converged = history.gradient < CONVERGED and moved <= _TRUSTED_DISTANCE
        yield Iteration(state, orbitals, list(levels), history.gradient, converged)
