"""The atoms of a row, whichever format the dataset gives it in."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from ..arrays import Floats, Ints
from ..errors import InputError


def atoms_of(row: Mapping[str, Any]) -> tuple[Ints, Floats]:
    """Atomic numbers [n_atoms] and float64 positions [n_atoms, 3] in Bohr."""
    if row.get("atomic_numbers") is None or row.get("positions") is None:
        raise InputError("the row has no 'atomic_numbers' and 'positions'")
    atomic_numbers = np.asarray(row["atomic_numbers"], np.int64)
    positions = np.array([np.asarray(position, np.float64) for position in row["positions"]])
    check_atoms(atomic_numbers, positions)
    return atomic_numbers, positions


def check_atoms(atomic_numbers: Ints, positions: Floats) -> None:
    if atomic_numbers.ndim != 1 or not atomic_numbers.size or positions.shape != (len(atomic_numbers), 3):
        raise InputError(f"positions of shape {positions.shape} do not fit {atomic_numbers.size} atoms")
    if not np.isfinite(positions).all():
        raise InputError("the positions hold NaN or infinity")
