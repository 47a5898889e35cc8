"""Linear maps through `loops.product`, where that is the faster."""

from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional

from .loops import plain, product


def linear(rows: Tensor, weight: Tensor, bias: Tensor | None = None) -> Tensor:
    if not plain(rows) or torch.get_num_threads() > 1:
        return functional.linear(rows, weight, bias)
    mapped: Tensor = _Linear.apply(rows.flatten(0, -2), weight, bias)
    return mapped if rows.ndim == 2 else mapped.unflatten(0, rows.shape[:-1])


class Linear(nn.Linear):
    def forward(self, rows: Tensor) -> Tensor:
        return linear(rows, self.weight, self.bias)


class _Linear(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, rows: Tensor, weight: Tensor, bias: Tensor | None) -> Tensor:
        ctx.save_for_backward(rows, weight)
        mapped = product(rows, weight.numpy().T)
        return mapped if bias is None else mapped.add_(bias)

    @staticmethod
    def backward(ctx: Any, gradient: Tensor) -> tuple[Tensor | None, ...]:
        rows, weight = ctx.saved_tensors
        of_rows, of_weight, of_bias = ctx.needs_input_grad
        gradient = gradient.contiguous()
        return (
            product(gradient, weight) if of_rows else None,
            product(gradient.numpy().T, rows) if of_weight else None,
            gradient.sum(0) if of_bias else None,
        )
