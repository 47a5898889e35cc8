"""What the structure models share: a batch's atoms without padding, their pairs, and their first features."""

from typing import NamedTuple

import torch
from torch import Tensor, nn
from torch.nn import functional

from edbench_datasets.batches import Batch
from edbench_datasets.errors import InputError

from .search import TIE

_LARGEST_CHARGE = 100
_LARGEST_MULTIPLICITY = 100


class Pairs(NamedTuple):
    """Directed pairs of atoms, which are numbered through the batch; `vectors` [E, 3] lead to the senders."""

    senders: Tensor
    receivers: Tensor
    vectors: Tensor


def molecule_numbers(mask: Tensor) -> Tensor:
    """The molecule of each real entry of `mask` [B, n]."""
    return mask.nonzero()[:, 0]


def atom_pairs(batch: Batch, cutoff: float, *, with_self: bool, limit: int | None = None) -> Pairs:
    """The pairs closer than `cutoff` Bohr: for a receiver the `limit` nearest, the earlier of ties."""
    mask = batch.atom_mask
    vectors = batch.positions[:, None] - batch.positions[:, :, None]
    squares = vectors.square().sum(-1)
    paired = (squares < cutoff**2) & mask[:, None] & mask[:, :, None]
    if not with_self:
        paired.diagonal(dim1=1, dim2=2).fill_(False)
    if limit is not None:
        order = (squares / TIE).round().masked_fill(~paired, torch.inf).argsort(dim=2, stable=True)
        paired.scatter_(2, order[..., limit:], False)
    molecules, receivers, senders = paired.nonzero().T
    numbers = mask.flatten().cumsum(0).view_as(mask) - 1
    return Pairs(numbers[molecules, senders], numbers[molecules, receivers], vectors[paired])


class ChargeSpinEmbedding(nn.Module):
    """[B, width] from charge and multiplicity. An unknown multiplicity is a class of its own."""

    def __init__(self, width: int, table_width: int):
        super().__init__()
        self.charges = nn.Embedding(2 * _LARGEST_CHARGE + 1, table_width)
        self.multiplicities = nn.Embedding(_LARGEST_MULTIPLICITY + 1, table_width)
        # A state that training never met then adds nothing, where a random row would add noise.
        nn.init.zeros_(self.charges.weight)
        nn.init.zeros_(self.multiplicities.weight)
        self.projection = nn.Linear(2 * table_width, width, bias=False)

    def forward(self, batch: Batch) -> Tensor:
        charge = batch.charge.long()
        multiplicity = torch.zeros_like(charge) if batch.multiplicity is None else batch.multiplicity.long()
        _require_range(batch, "charge", charge, -_LARGEST_CHARGE, _LARGEST_CHARGE)
        _require_range(batch, "multiplicity", multiplicity, 0, _LARGEST_MULTIPLICITY)
        rows = torch.cat([self.multiplicities(multiplicity), self.charges(charge + _LARGEST_CHARGE)], 1)
        return functional.silu(self.projection(rows))


class AtomEmbedding(nn.Module):
    """[N, width] for a batch's atoms: a row per element, plus charge and spin unless their width is 0."""

    def __init__(self, n_rows: int, width: int, charge_spin_width: int):
        super().__init__()
        self.elements = nn.Embedding(n_rows, width)
        self.charge_spin = ChargeSpinEmbedding(width, charge_spin_width) if charge_spin_width else None

    def forward(self, batch: Batch) -> Tensor:
        _require_range(batch, "atomic number", batch.atomic_numbers, 0, self.elements.num_embeddings - 1)
        features: Tensor = self.elements(batch.atomic_numbers[batch.atom_mask])
        if self.charge_spin is not None:
            features = features + self.charge_spin(batch).index_select(0, molecule_numbers(batch.atom_mask))
        return features


def _require_range(batch: Batch, name: str, values: Tensor, lowest: int, highest: int) -> None:
    outside = (values < lowest) | (values > highest)
    if outside.any():
        raise InputError(
            f"{name} {int(values[outside][0])} is outside this network's range, {lowest} to {highest}",
            record=batch.ids[int(outside.nonzero()[0, 0])],
        )


def gaussians(deviations: Tensor, width: float) -> Tensor:
    """exp(-(deviations / width)^2), with tails that stop at 2e-22, since subnormal numbers stall a CPU."""
    return (deviations / width).square().clamp(max=50).neg().exp()
