"""Dealing groups of molecules to the splits, 80/10/10."""

from collections.abc import Sequence

import numpy as np
from scipy import sparse
from scipy.sparse.csgraph import connected_components

from edbench_datasets.arrays import Bools, Ints

# Places in `tasks.spec.SPLITS`.
TRAIN, VALIDATION, TEST = range(3)
HELD_OUT = (TEST, VALIDATION)
HELD_OUT_SHARE = 0.1
LARGEST_HELD_OUT_GROUP = 0.05
# Below 60 molecules a group of three passes that share, and is held out only if nothing smaller serves.
LAST_RESORT_GROUP = 3


def held_out_size(n: int) -> int:
    """The share of `validation`, and of `test`. Retrieval needs two molecules in a split."""
    return max(round(HELD_OUT_SHARE * n), 2 if n >= 8 else 1)


def scaffold_groups(keys: Ints, has_bonds: Bools) -> Ints:
    """Number the groups [n] that share a scaffold or a parent molecule; `keys` is `Descriptors.keys`.

    A molecule without known bonds might have any scaffold of its framework, so it joins them all.
    """
    scaffolds, parents, frameworks = keys.T
    everyone = np.arange(len(keys))
    doubtful = np.flatnonzero(np.isin(frameworks, frameworks[~has_bonds]))
    ends = []
    for rows, key in ((everyone, scaffolds), (everyone, parents), (doubtful, frameworks[doubtful])):
        _, first, inverse = np.unique(key, return_index=True, return_inverse=True)
        ends.append((rows, rows[first[inverse]]))
    edges = np.concatenate(ends, axis=1)
    links = sparse.coo_matrix((np.ones(edges.shape[1], bool), tuple(edges)), shape=(len(keys),) * 2)
    groups: Ints = connected_components(links, directed=False)[1]
    return groups


def deal(groups: Ints, traits: Bools, needs: Sequence[Bools], rng: np.random.Generator) -> Ints:
    """The split [n] of each molecule. Groups, numbered from 0, stay whole.

    Args:
        traits: [n, n_traits]. `train` keeps a molecule with each trait that occurs, such as an element.
        needs: masks [n]. Where the groups allow it, every split gets a molecule of each.
    """
    sizes = np.bincount(groups)
    by_group, starts = np.argsort(groups, kind="stable"), np.cumsum(sizes) - sizes
    group_traits = np.logical_or.reduceat(np.column_stack([*needs, traits])[by_group], starts)
    in_train = group_traits.sum(axis=0)
    splits = np.full(len(sizes), TRAIN, np.int8)
    share = held_out_size(len(groups))
    room = dict.fromkeys(HELD_OUT, share)

    def hold_out(group: int, split: int) -> bool:
        if splits[group] != TRAIN or (in_train[group_traits[group]] == 1).any():
            return False
        splits[group] = split
        in_train[group_traits[group]] -= 1
        room[split] -= sizes[group]
        return True

    order = rng.permutation(len(sizes))
    is_small = sizes[order] <= max(LARGEST_HELD_OUT_GROUP * len(groups), 1)
    small, others = order[is_small], order[~is_small & (sizes[order] <= LAST_RESORT_GROUP)]
    by_preference = np.concatenate([small, others[np.argsort(sizes[others], kind="stable")]])

    def hold_out_one(candidates: Ints, split: int) -> None:
        for group in candidates:
            if hold_out(group, split):
                return

    for has_need in group_traits.T[: len(needs)]:
        for split in HELD_OUT:
            if has_need.sum() >= 3 and not has_need[splits == split].any():
                hold_out_one(by_preference[has_need[by_preference]], split)
    for group in small:
        split = max(HELD_OUT, key=room.__getitem__)
        if room[split] <= 0:
            break
        if sizes[group] <= room[split]:
            hold_out(group, split)
    for split in HELD_OUT:
        if share - room[split] < min(share, 2):
            hold_out_one(by_preference, split)
    return splits[groups]
