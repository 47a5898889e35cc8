"""How far two calculations of one molecule may differ, and how that is measured."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from edbench_datasets.arrays import Floats
from edbench_datasets.tasks.catalogue import DIPOLE_LABELS, LEVEL_LABELS

LABEL_GROUPS = {
    "total_energy": ("total_energy",),
    "nuclear_repulsion": ("nuclear_repulsion",),
    "energy_components": ("one_electron", "two_electron", "exchange_correlation"),
    "orbital_energies": LEVEL_LABELS,
    "dipole": DIPOLE_LABELS[:3],
}

TOLERANCES = {
    "psi4": {
        "total_energy": 2e-6,
        "nuclear_repulsion": 1e-6,
        "energy_components": 1e-3,
        "orbital_energies": 5e-5,
        "dipole": 1e-3,
        "density": 1e-4,
    },
    "fast": {
        "total_energy": 1e-4,
        "nuclear_repulsion": 1e-5,
        "energy_components": 2e-3,
        "orbital_energies": 1e-4,
        "dipole": 2e-3,
        "density": 1e-4,
    },
}
"""By engine, the largest deviation from stock Psi4: atomic units, and a ratio for the density."""


def label_deviations(row: Mapping[str, Any], reference: Mapping[str, Any]) -> dict[str, float]:
    """The largest absolute difference in each group of labels. A null on one side counts as zero."""
    return {
        group: max(abs((row[name] or 0.0) - (reference[name] or 0.0)) for name in names)
        for group, names in LABEL_GROUPS.items()
    }


def density_deviation(density: Floats, reference: Floats) -> float:
    """The sum of errors over the sum of values."""
    return float(np.abs(density - reference).sum(dtype=np.float64) / reference.sum(dtype=np.float64))


def beyond_tolerance(deviations: Mapping[str, float], engine_name: str) -> dict[str, float]:
    """Those of `deviations` that are too large, or not numbers."""
    limits = TOLERANCES[engine_name]
    return {group: value for group, value in deviations.items() if not value <= limits[group]}
