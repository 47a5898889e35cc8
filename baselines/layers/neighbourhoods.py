"""The ball neighbourhoods of one stage of a point network, without their padding.

A ball query pads every neighbourhood to a fixed size with copies of its first hit. A maximum ignores copies,
and means and softmaxes need only their number, so each distinct neighbour is one edge with a weight.
"""

from typing import Any

import torch
from torch import Tensor

from .norm import Copies
from .segments import segment_sum


class Neighbourhoods:
    """The edges from `points` [B, P, 3] to the first n of them, the centres, given a `table` [B, n, k].

    Points and centres are numbered through the batch. Edge i is the first hit of centre i; all the further
    hits come after those.

    Attributes:
        centres: [B n, 3].
        senders, receivers: [E], each edge's point and centre.
        offsets: [E, 3], from the centre to the point, in radii.
        hits: [B n], the distinct neighbours of each centre.
        copies: how much of the padded neighbourhoods each edge makes up.
    """

    def __init__(self, points: Tensor, table: Tensor, radius: float, size: int):
        n_molecules, n_points, _ = points.shape
        self.size = size
        self._shape = (n_molecules, n_points, table.shape[1])
        self.centres = self.at_centres(points.flatten(0, 1))

        found = table.flatten(0, 1) > 0
        first_point = torch.arange(n_molecules, device=points.device) * n_points
        numbered = (table + (first_point - 1)[:, None, None]).flatten(0, 1)
        self._ranks, self.receivers = found.T.nonzero().T.contiguous()
        self.senders = numbered[self.receivers, self._ranks]
        self.offsets = (self.at_senders(points.flatten(0, 1)) - self.at_receivers(self.centres)) / radius

        self.hits = found.sum(1)
        counts = points.new_ones(len(self.senders))
        counts[: len(self)] += size - self.hits
        self.copies = Copies(counts / (len(self) * size), len(self) * size)

    def __len__(self) -> int:
        return len(self.centres)

    def at_centres(self, of_points: Tensor) -> Tensor:
        """[B n, C] from [B P, C]."""
        n_molecules, n_points, n_centres = self._shape
        return of_points.reshape(n_molecules, n_points, -1)[:, :n_centres].flatten(0, 1)

    def at_senders(self, of_points: Tensor) -> Tensor:
        """[E, C] from [B P, C]."""
        return of_points.index_select(0, self.senders)

    def at_receivers(self, of_centres: Tensor) -> Tensor:
        """[E, C] from [B n, C]."""
        return of_centres if self._one_edge_each else of_centres.index_select(0, self.receivers)

    def largest(self, of_edges: Tensor) -> Tensor:
        """[B n, C] from [E, C]: each channel's maximum over a neighbourhood."""
        if self._one_edge_each:
            return of_edges
        return _Largest.apply(of_edges, self.receivers, len(self))  # type: ignore[no-any-return]

    def padded_offsets(self, chosen: Tensor) -> Tensor:
        """[m, size, 3] for the centres numbered `chosen` [m], copies included."""
        edges = torch.arange(len(self), device=chosen.device)[:, None].repeat(1, self.size)
        edges[self.receivers, self._ranks] = torch.arange(len(self.senders), device=chosen.device)
        return self.offsets[edges[chosen]]

    @property
    def _one_edge_each(self) -> bool:
        return len(self.senders) == len(self)


class _Largest(torch.autograd.Function):
    """`scatter_reduce`'s maximum, whose own backward takes several times as long."""

    @staticmethod
    def forward(ctx: Any, of_edges: Tensor, receivers: Tensor, n_centres: int) -> Tensor:
        further = of_edges[n_centres:]
        largest = of_edges[:n_centres].clone()
        largest.scatter_reduce_(0, receivers[n_centres:, None].expand_as(further), further, "amax")
        ctx.save_for_backward(of_edges, receivers, largest)
        return largest

    @staticmethod
    def backward(ctx: Any, gradient: Tensor) -> tuple[Tensor | None, ...]:
        of_edges, receivers, largest = ctx.saved_tensors
        wins = largest.index_select(0, receivers).eq_(of_edges)
        winners = segment_sum(wins, receivers, len(largest))
        return wins.mul_((gradient / winners).index_select(0, receivers)), None, None
