"""Near-duplicates across folds, which make a model look better than it is."""

from collections import defaultdict
from itertools import combinations

import numpy as np
import pyarrow as pa

from ...arrays import Floats, Ints
from ...columns import row_arrays
from ...tasks.metals import TRANSITION_METALS
from ...units import ANGSTROM_PER_BOHR

TOLERANCE_ANGSTROM = 0.01


def twins(rows: pa.Table, folds: Ints) -> list[tuple[str, str]]:
    """Pairs in different folds with the same formula, charge, spin and sorted distances to the metal."""
    ids, states = rows["id"].to_pylist(), rows.select(["charge", "multiplicity"]).to_pylist()
    alike: defaultdict[object, list[tuple[int, Floats]]] = defaultdict(list)
    atoms = zip(row_arrays(rows["atomic_numbers"]), row_arrays(rows["positions"]), strict=True)
    for row, (elements, positions) in enumerate(atoms):
        metal = positions[np.isin(elements, TRANSITION_METALS)]
        distances = np.sort(np.linalg.norm(positions - metal, axis=1)) * ANGSTROM_PER_BOHR
        alike[np.sort(elements).tobytes(), *states[row].values()].append((row, distances))
    return sorted(
        (ids[first], ids[second])
        for group in alike.values()
        for (first, near), (second, far) in combinations(group, 2)
        if folds[first] != folds[second] and np.abs(near - far).max() <= TOLERANCE_ANGSTROM
    )
