"""Exact ranks of tens of millions of values."""

import numpy as np

from ...arrays import Floats, Ints

_BLOCK = 1 << 16


def centred_ranks(values: Floats) -> Ints:
    """Twice each finite value's distance from the middle rank, ties sharing their mean rank: int32 [n]."""
    order, ordered = _sort(values)
    is_first = np.ones(len(values) + 1, bool)
    np.not_equal(ordered[1:], ordered[:-1], out=is_first[1:-1])
    del ordered
    edges = np.flatnonzero(is_first).astype(np.int32)
    ranks = np.empty(len(values), np.int32)
    ranks[order] = np.repeat(edges[:-1] - len(values) + edges[1:], np.diff(edges))
    return ranks


def _sort(values: Floats) -> tuple[Ints, Floats]:
    """`argsort` and the sorted values.

    NumPy sorts integers several times faster than it finds an order, so each value's leading bits and its
    index are packed into one integer. That orders float32 exactly, and float64 so nearly that a merge sort
    finishes in linear time.
    """
    index_mask = (1 << len(values).bit_length()) - 1
    keys = np.empty(len(values), np.int64)
    for start in range(0, len(values), _BLOCK):
        block = values[start : start + _BLOCK].astype(np.float64)
        bits = block.view(np.int64)
        # Flipping a negative number's other bits makes integers order as the floats do.
        bits ^= (bits >> 63) & np.iinfo(np.int64).max
        bits &= ~index_mask
        np.bitwise_or(bits, np.arange(start, start + len(bits)), out=keys[start : start + _BLOCK])
    keys.sort()
    keys &= index_mask
    ordered = values[keys]
    if (ordered[1:] >= ordered[:-1]).all():
        return keys, ordered
    finish = np.argsort(ordered, kind="stable")
    return keys[finish], ordered[finish]
