"""Made-up splits with known answers, for scoring tests."""

import numpy as np
import pyarrow as pa

from edbench_datasets.columns import list_column
from edbench_datasets.release.origin import Origin
from edbench_datasets.tasks.catalogue import ED5_TASKS


def origin_of(config, **changes):
    spec = ED5_TASKS[config].model_copy(update=changes)
    return Origin(release="made-up", config=config, fingerprint="0" * 64, task=spec, scheme="scaffold")


def ids_of(n):
    return [f"m{number}" for number in range(n)]


def regression_truth(values, ids=None):
    return pa.table({"id": ids or ids_of(len(values)), "label": [list(row) for row in values]})


def retrieval_truth(rng, n, pool=11):
    ids = ids_of(n)
    pools = [rng.permutation([ids[(row + step) % n] for step in range(pool)]).tolist() for row in range(n)]
    return pa.table({"id": ids, "candidates": pools})


def field_truth(rng, densities):
    n = len(densities)
    return pa.table(
        {
            "id": ids_of(n),
            "atomic_numbers": [[8, 1]] * n,
            "positions": [[[0.0, 0.0, 0.0], [0.0, 0.0, 1.8]]] * n,
            "points": list_column([rng.normal(size=(len(row), 3)) for row in densities], np.float32),
            "density": list_column(densities, np.float32),
        }
    )
