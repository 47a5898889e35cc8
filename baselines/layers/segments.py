"""Reductions over rows that belong to groups: edges to their receiver, atoms to their molecule."""

import torch
from torch import Tensor


def segment_sum(rows: Tensor, groups: Tensor, n_groups: int) -> Tensor:
    """[n_groups, ...] from `rows` [n, ...] and each row's group [n], summed in at least float32."""
    rows = rows.to(torch.promote_types(rows.dtype, torch.float32))
    return rows.new_zeros(n_groups, *rows.shape[1:]).index_add_(0, groups, rows)


def segment_softmax(scores: Tensor, groups: Tensor, n_groups: int) -> Tensor:
    """The softmax of `scores` [n, heads] within each group."""
    peaks = scores.new_zeros(n_groups, scores.shape[1]).scatter_reduce_(
        0, groups[:, None].expand_as(scores), scores.detach(), "amax", include_self=False
    )
    weights = (scores - peaks.index_select(0, groups)).exp()
    return weights / segment_sum(weights, groups, n_groups).index_select(0, groups)
