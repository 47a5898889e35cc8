"""Linear maps through NumPy's BLAS, where that is the faster."""

from typing import Any

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from edbench_datasets.arrays import Floats


def plain(rows: Tensor) -> bool:
    """Whether `rows` are on a CPU, at a precision that NumPy has."""
    return (
        rows.is_cpu and rows.dtype in (torch.float32, torch.float64) and not torch.is_autocast_enabled("cpu")
    )


def product(*matrices: Tensor | Floats) -> Tensor:
    """Of two matrices, where gradients are off. Torch's BLAS, MKL, leaves AVX-512 unused on AMD cores."""
    left, right = [each.numpy() if isinstance(each, Tensor) else each for each in matrices]
    # With more threads, the two libraries' pools would compete for the cores.
    if torch.get_num_threads() > 1:
        return torch.from_numpy(left) @ torch.from_numpy(right)
    # Torch's memory starts on a cache line, and NumPy's does not.
    result = torch.empty(
        len(left), right.shape[1], dtype=torch.float32 if left.itemsize == 4 else torch.float64
    )
    with np.errstate(all="ignore"):
        np.matmul(left, right, out=result.numpy())
    return result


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
