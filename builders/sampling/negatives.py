"""The candidates of the retrieval task."""

import numpy as np

from edbench_datasets.arrays import Floats, Ints

NEAR, FAR = 5, 5


def draw_candidates(clusters: Ints, centres: Floats, rng: np.random.Generator) -> Ints:
    """[n, min(n, 11)] for the `n` molecules of one split: itself and its negatives, shuffled, as row numbers.

    Five negatives come from the molecule's cluster, and then the nearest ones. Five come from the clusters
    that those left untouched, as far as these have any.
    """
    n = len(clusters)
    width = min(1 + NEAR + FAR, n)
    candidates = np.empty((n, width), np.int64)
    for own in np.unique(clusters):
        distances = np.linalg.norm(centres - centres[own], axis=1)
        distances[own] = -1
        remoteness = np.argsort(np.argsort(distances, kind="stable"))[clusters]
        reach = np.sort(remoteness)[min(NEAR, n - 1)]
        inner, edge, far = (np.flatnonzero(np.sign(remoteness - reach) == side) for side in (-1, 0, 1))
        n_far = min(FAR, len(far))
        for anchor in np.flatnonzero(clusters == own):
            # One more is drawn than is needed, in case it is the anchor.
            drawn = rng.choice(edge, min(width - n_far, len(edge)), replace=False)
            near = np.concatenate([inner, drawn])
            near = near[near != anchor][: width - 1 - n_far]
            candidates[anchor] = [anchor, *near, *rng.choice(far, n_far, replace=False)]
    return rng.permuted(candidates, axis=1)
