"""The two stages of a calculation: extrapolation, then what checks or rescues it."""

from collections.abc import Iterator
from itertools import islice

import numpy as np

from edbench_datasets.arrays import Floats

from .hamiltonian import Hamiltonian
from .newton import descend
from .quadrature import GridLevel
from .scf import Iteration, iterate, resume

_EXTRAPOLATED_STEPS, _NEWTON_STEPS = 50, 20
_ROBUST_EXTRAPOLATED_STEPS, _ROBUST_NEWTON_STEPS = 6, 80
_PATIENCE = 12
_MODEL_ERROR, _SANE_GRADIENT = 5e-3, 1.0
_GRADIENT_NOISE, _NEAR_GRADIENT = 3e-4, 1e-3


def from_guess(
    hamiltonian: Hamiltonian, guess: Floats, exact_grid: GridLevel, robust: bool
) -> Iterator[Iteration]:
    """Extrapolated steps until they stall, and then the best of them again."""
    lowest, least_gradient, best, since_progress = np.inf, np.inf, None, 0
    n_steps = _ROBUST_EXTRAPOLATED_STEPS if robust else _EXTRAPOLATED_STEPS
    for iteration in islice(iterate(hamiltonian, guess, exact_grid), n_steps):
        yield iteration
        # The uncorrected model ranks all iterations on one scale, to within its own error.
        energy, gradient = iteration.state.energy, iteration.gradient
        lower = energy < lowest - _MODEL_ERROR and gradient < max(least_gradient, _SANE_GRADIENT)
        closer = energy < lowest + _MODEL_ERROR and gradient < 0.8 * least_gradient
        since_progress += 1
        if lower or closer:
            best, least_gradient, since_progress = iteration, gradient, 0
            lowest = min(lowest, energy)
        if since_progress > _PATIENCE:
            break
    if best:
        yield best


def on_damped_model(
    hamiltonian: Hamiltonian, start: Iteration, exact_grid: GridLevel, robust: bool
) -> Iterator[Iteration]:
    """Second-order steps while they gain, then extrapolated ones. A converged start tries the latter first.

    Each second-order step brings a new correction, whose rounding can hold the gradient above the threshold.
    Extrapolation keeps the correction and so can finish, but it would stop short along a soft direction.
    """
    hamiltonian.damp_model()
    most_steps = _ROBUST_NEWTON_STEPS if robust else _NEWTON_STEPS
    for n_steps in (1, most_steps) if start.converged else (most_steps,):
        previous = np.inf
        for best in islice(descend(hamiltonian, start.state.orbitals, exact_grid), n_steps):
            yield best
            if 0.7 * previous < best.gradient < _GRADIENT_NOISE:
                break
            previous = best.gradient
        if best.gradient < _NEAR_GRADIENT:
            yield from islice(resume(hamiltonian, best.state, exact_grid), _PATIENCE)
