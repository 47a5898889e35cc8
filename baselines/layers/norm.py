"""Batch normalisation over rows that each stand for several identical rows."""

from typing import Any, NamedTuple

import torch
from torch import Tensor, nn


class Copies(NamedTuple):
    """Rows that stand for `total` rows in all, of which each makes up the fraction `share` [n]."""

    share: Tensor
    total: int

    @classmethod
    def of_one(cls, row: Tensor, total: int) -> "Copies":
        return cls(row.new_ones(1), total)


class FoldedBatchNorm(nn.BatchNorm1d):
    """The outputs, gradients and running statistics of `BatchNorm1d` with the copies present."""

    def forward(self, rows: Tensor, copies: Copies | None = None) -> Tensor:
        if copies is None or not self.training:
            return super().forward(rows)
        with torch.autocast(rows.device.type, enabled=False):
            normalised: Tensor
            normalised, mean, variance = _WeightedNorm.apply(
                rows.to(self.weight.dtype), copies.share, self.weight, self.bias, self.eps
            )
        self.track(mean, variance, copies.total)
        return normalised

    def track(self, mean: Tensor, variance: Tensor, count: int) -> None:
        """Move the running statistics towards those of a batch of `count` rows."""
        assert self.running_mean is not None and self.running_var is not None and self.momentum is not None
        self.running_mean.lerp_(mean.detach(), self.momentum)
        self.running_var.lerp_(variance.detach() * (count / (count - 1)), self.momentum)
        self.get_buffer("num_batches_tracked").add_(1)


class LinearNorm(nn.Module):
    """A linear map without bias, then batch normalisation."""

    def __init__(self, n_inputs: int, n_outputs: int):
        super().__init__()
        self.linear = nn.Linear(n_inputs, n_outputs, bias=False)
        self.norm = FoldedBatchNorm(n_outputs)

    def forward(self, rows: Tensor, copies: Copies | None = None) -> Tensor:
        normalised: Tensor = self.norm(self.linear(rows), copies)
        return normalised


class VectorNorm(LinearNorm):
    """`LinearNorm` of 3-vectors. Its statistics follow from their 3 x 3 covariance, so it is one product."""

    def __init__(self, n_outputs: int):
        super().__init__(3, n_outputs)

    def forward(self, rows: Tensor, copies: Copies | None = None) -> Tensor:
        if not self.training:
            return super().forward(rows)
        share, total = copies or Copies(rows.new_full((len(rows),), 1 / len(rows)), len(rows))
        weight = self.linear.weight
        with torch.autocast(rows.device.type, enabled=False):
            mean = share @ rows
            centred = rows - mean
            variance = (weight @ (centred.T * share @ centred) * weight).sum(1).clamp(min=0)
            self.norm.track(weight @ mean, variance, total)
            scale = self.norm.weight * (variance + self.norm.eps).rsqrt()
            return torch.addmm(self.norm.bias, centred, weight.T.contiguous() * scale)


class _WeightedNorm(torch.autograd.Function):
    """Written by hand because autograd's backward takes twice the passes over the rows."""

    @staticmethod
    def forward(
        ctx: Any, rows: Tensor, share: Tensor, gain: Tensor, bias: Tensor, eps: float
    ) -> tuple[Tensor, Tensor, Tensor]:
        mean = share @ rows
        centred = rows - mean
        squares = centred.square()
        variance = share @ squares
        inverse = (variance + eps).rsqrt()
        scale = gain * inverse
        ctx.save_for_backward(centred, share, inverse, scale)
        ctx.mark_non_differentiable(mean, variance)
        return torch.addcmul(bias, centred, scale, out=squares), mean, variance

    @staticmethod
    def backward(ctx: Any, gradient: Tensor, *_: Tensor) -> tuple[Tensor | None, ...]:
        centred, share, inverse, scale = ctx.saved_tensors
        of_rows = gradient * centred
        of_gain, of_bias = of_rows.sum(0) * inverse, gradient.sum(0)
        # A row's gradient is already summed over its copies; only its pull on the statistics needs weighting.
        # In this order a lone row's gradient cancels exactly, for Adam would make full steps of a residue.
        torch.addcmul(of_bias, centred, inverse * of_gain, out=of_rows)
        torch.addcmul(gradient, of_rows, share[:, None], value=-1, out=of_rows)
        return of_rows.mul_(scale), None, of_gain, of_bias, None
