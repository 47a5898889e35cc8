"""From a converged calculation to a corpus row."""

from typing import Any

import numpy as np

from edbench_datasets.arrays import Floats
from edbench_datasets.molecules.molecule import Molecule
from edbench_datasets.tasks.catalogue import DIPOLE_LABELS, LEVEL_LABELS

from .engines.base import EngineError, Result

_N_OCCUPIED, _N_VIRTUAL = 3, 4


def corpus_row(molecule: Molecule, result: Result, engine_name: str, seconds: float) -> dict[str, Any]:
    """The columns of the corpus, as plain Python values in atomic units."""
    alpha = np.split(result.alpha_levels, [molecule.n_alpha])
    beta = np.split(result.beta_levels, [molecule.n_beta])
    merged = alpha if molecule.multiplicity == 1 else map(np.concatenate, zip(alpha, beta, strict=True))
    dipole = [*result.dipole.tolist(), float(np.linalg.norm(result.dipole))]
    labels = {
        "final_energy": float(result.total_energy),
        "nuclear_repulsion": float(result.nuclear_repulsion),
        "one_electron": float(result.one_electron),
        "two_electron": float(result.two_electron),
        "exchange_correlation": float(result.exchange_correlation),
        "total_energy": float(result.total_energy),
        **dict(zip(LEVEL_LABELS, frontier_levels(*merged), strict=True)),
        **dict(zip(DIPOLE_LABELS, dipole, strict=True)),
        "spin_squared": float(result.spin_squared),
    }
    for name, value in labels.items():
        if value is not None and not np.isfinite(value):
            raise EngineError(f"the calculation gave {value} for {name}")
    return {
        "id": molecule.id,
        "smiles": molecule.smiles,
        "atomic_numbers": molecule.atomic_numbers.tolist(),
        "positions": molecule.positions.tolist(),
        "charge": int(molecule.charge),
        "multiplicity": int(molecule.multiplicity),
        "geometry": molecule.geometry,
        **result.wavefunction.to_row(),
        **labels,
        "alpha_levels": frontier_levels(*alpha),
        "beta_levels": frontier_levels(*beta),
        "engine": engine_name,
        "seconds": float(seconds),
    }


def frontier_levels(occupied: Floats, virtual: Floats) -> list[float | None]:
    """HOMO-2 to LUMO+3, with None for a level that does not exist."""
    below = np.sort(occupied)[-_N_OCCUPIED:].tolist()
    above = np.sort(virtual)[:_N_VIRTUAL].tolist()
    return [*[None] * (_N_OCCUPIED - len(below)), *below, *above, *[None] * (_N_VIRTUAL - len(above))]
