"""k-means in time proportional to the corpus, with the same clusters on any number of threads."""

from dataclasses import dataclass

import numpy as np
from scipy import sparse
from sklearn.cluster import MiniBatchKMeans
from threadpoolctl import threadpool_limits

from edbench_datasets.arrays import Floats, Ints

MAX_CLUSTERS = 100
FIT_ROWS = 20_000


@dataclass(frozen=True)
class Clusters:
    """`labels` [n] index `centres` [k, n_features]."""

    labels: Ints
    centres: Floats


def cluster(features: Floats | sparse.csr_matrix, order: Ints, rng: np.random.Generator) -> Clusters:
    """Cluster the rows `features[order]`: the centres are fitted on a sample, then every row is assigned."""
    k = min(max(len(order) // 100, 1), MAX_CLUSTERS)
    sample = order[rng.permutation(len(order))[:FIT_ROWS]]
    model = MiniBatchKMeans(k, n_init=1, compute_labels=False, random_state=int(rng.integers(2**31)))
    with threadpool_limits(1):
        model.fit(features[sample])
        pieces = np.split(order, range(FIT_ROWS, len(order), FIT_ROWS))
        return Clusters(
            np.concatenate([model.predict(features[rows]) for rows in pieces]), model.cluster_centers_
        )


def cluster_labels(labels: Floats, rng: np.random.Generator) -> Clusters:
    """Cluster a task's labels [n, n_labels], scaled so that each counts equally."""
    spread = labels.std(axis=0)
    return cluster(
        (labels - labels.mean(axis=0)) / np.where(spread > 0, spread, 1), np.arange(len(labels)), rng
    )
