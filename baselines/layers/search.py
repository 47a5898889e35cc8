"""Neighbour searches within one molecule, done once and kept.

Each gives a table with a row per query. Entries count from 1 and 0 means no neighbour, so the tables of a
batch can be padded with zeros.
"""

import numpy as np
import torch
from scipy.spatial import KDTree
from torch import Tensor

from edbench_datasets.arrays import Floats, Ints

# Squared distances that round to one multiple of this, in Bohr^2, are tied. On a lattice most are, and
# float32 rounding would otherwise choose among them differently in every frame.
TIE = 1e-3


def first_within(centres: Tensor, points: Tensor, radius: float, limit: int) -> Tensor:
    """For each of `centres` [n, 3], the first `limit` of `points` [m, 3] that are closer than `radius`."""
    pairs = KDTree(centres.numpy()).sparse_distance_matrix(
        KDTree(points.numpy()), radius, output_type="ndarray"
    )
    pairs = pairs[pairs["v"] < radius]
    rows, hits = np.divmod(np.sort(pairs["i"] * len(points) + pairs["j"]), len(points))
    ranks = np.arange(len(rows)) - np.searchsorted(rows, rows)
    kept = ranks < limit
    table = np.zeros((len(centres), ranks[kept].max(initial=0) + 1), np.int32)
    table[rows[kept], ranks[kept]] = hits[kept] + 1
    return torch.from_numpy(table)


def nearest(queries: Tensor, points: Tensor | None, limit: int) -> Tensor:
    """For each of `queries` [n, 3], the `limit` nearest of `points` [m, 3], or of the other queries.

    Of tied points the earlier wins.
    """
    among_themselves = points is None
    tree = KDTree((queries if points is None else points).numpy())
    count = min(limit + among_themselves, tree.n)
    if count == 0:
        return torch.zeros(len(queries), 0, dtype=torch.int32)
    # A lattice point and its six equidistant neighbours need an eighth candidate to show where the tie ends.
    table = _nearest(tree, queries.numpy(), count, candidates=max(2 * count, 8))
    if among_themselves:
        is_self = table == np.arange(len(table))[:, None]
        # Enough earlier points on the same spot push a query out of its own row.
        is_self[:, -1] |= ~is_self.any(axis=1)
        table = table[~is_self].reshape(len(table), count - 1)
    return torch.from_numpy(table.astype(np.int32) + 1)


def _nearest(tree: KDTree, queries: Floats, count: int, candidates: int) -> Ints:
    candidates = min(candidates, tree.n)
    distances, hits = tree.query(queries, range(1, candidates + 1))
    shells = np.rint(distances**2 / TIE).astype(np.int64)
    table: Ints = np.sort(shells * tree.n + hits)[:, :count] % tree.n
    unfinished = shells[:, -1] == shells[:, count - 1]
    if candidates < tree.n and unfinished.any():
        table[unfinished] = _nearest(tree, queries[unfinished], count, 2 * candidates)
    return table
