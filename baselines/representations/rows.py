"""Molecules from an estimator's rows, and to and from its weights."""

from collections.abc import Sequence

import numpy as np
import pyarrow as pa

from edbench_datasets.columns import row_arrays
from edbench_datasets.errors import InputError
from edbench_datasets.molecules.molecule import Molecule

from .store import Arrays

# A square matrix of this many rows takes 3.2 GB, and a fit holds about five.
MAX_TRAINING_ROWS = 20_000


def molecules_of(rows: pa.Table) -> list[Molecule]:
    """Where the rows do not say, the charge is 0 and the multiplicity the lowest that fits."""
    known = rows.select([name for name in ("id", "charge", "multiplicity") if name in rows.column_names])
    atoms = row_arrays(rows["atomic_numbers"]), row_arrays(rows["positions"])
    molecules = []
    for row, numbers, positions in zip(known.to_pylist(), *atoms, strict=True):
        charge = row.get("charge") or 0
        multiplicity = row.get("multiplicity") or 1 + (int(numbers.sum()) - charge) % 2
        molecules.append(Molecule(row["id"], numbers.astype(int), np.array(positions), charge, multiplicity))
    return molecules


def share_of(train: pa.Table, fraction: float) -> pa.Table:
    """The training rows to learn from, in order. Smaller shares are parts of larger ones."""
    share = train.filter(np.random.default_rng(0).permutation(len(train)) < fraction * len(train))
    if len(share) > MAX_TRAINING_ROWS:
        cause = f"{len(share):,} training rows exceed the limit of {MAX_TRAINING_ROWS:,}"
        raise InputError(f"{cause}; lower the setting `fraction`")
    return share


def as_weights(molecules: Sequence[Molecule]) -> Arrays:
    return {
        "states": np.array([(len(each.positions), each.charge, each.multiplicity) for each in molecules]),
        "atomic_numbers": np.concatenate([each.atomic_numbers for each in molecules], dtype=np.int16),
        "positions": np.concatenate([each.positions for each in molecules]),
    }


def from_weights(weights: Arrays) -> list[Molecule]:
    ends = np.cumsum(weights["states"][:-1, 0])
    atoms = np.split(weights["atomic_numbers"].astype(int), ends), np.split(weights["positions"], ends)
    return [
        Molecule(f"training molecule {row}", numbers, positions, *state[1:])
        for row, (state, numbers, positions) in enumerate(
            zip(weights["states"].tolist(), *atoms, strict=True)
        )
    ]
