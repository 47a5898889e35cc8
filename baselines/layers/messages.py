"""Gated messages, summed at their receivers, on graphs whose edges are too many to hold features for."""

from collections.abc import Iterator
from typing import Any, NamedTuple

import torch
from torch import Tensor, nn
from torch.nn import functional

from . import loops
from .loops.messages import GatedSum

# Values in one piece of the edges: few enough for a CPU's cache, or enough to fill a GPU.
_CPU_PIECE, _GPU_PIECE = 2**17, 2**26


class Graph(NamedTuple):
    """Each edge's two nodes [E] and its `attributes` [E, A]."""

    senders: Tensor
    receivers: Tensor
    attributes: Tensor

    def pieces(self, width: int) -> Iterator["Graph"]:
        size = (_CPU_PIECE if self.senders.is_cpu else _GPU_PIECE) // width
        return map(Graph, *(column.split(size) for column in self))


def gated_sum(
    graph: Graph,
    of_receiver: Tensor,
    of_sender: Tensor,
    of_attributes: Tensor,
    mix: nn.Linear,
    gate: nn.Linear,
) -> Tensor:
    """[N, C]: for each node the sum of m sigmoid(gate(m)) over its edges, where m = SiLU(mix(SiLU(h))).

    An edge's h is its receiver's row of `of_receiver` [N, C], plus its sender's of `of_sender`, plus its
    attributes times `of_attributes` [A, C].
    """
    terms = (term.to(mix.weight.dtype) for term in (of_receiver, of_sender, of_attributes))
    weights = (mix.weight, mix.bias, gate.weight, gate.bias)
    function = GatedSum if loops.suit(of_receiver) else _GatedSum
    received: Tensor = function.apply(graph, torch.is_grad_enabled(), *terms, *weights)
    return received


def _hidden(edges: Graph, of_receiver: Tensor, of_sender: Tensor, of_attributes: Tensor) -> Tensor:
    hidden = of_receiver.index_select(0, edges.receivers).add_(of_sender.index_select(0, edges.senders))
    return hidden.addmm_(edges.attributes, of_attributes)


class _GatedSum(torch.autograd.Function):
    """Works a piece at a time and keeps one row an edge, where autograd would keep four."""

    @staticmethod
    def forward(ctx: Any, graph: Graph, keep: bool, *inputs: Tensor) -> Tensor:
        *terms, weight, bias, gate_weight, gate_bias = inputs
        received, kept = torch.zeros_like(terms[0]), []
        with torch.autocast(received.device.type, enabled=False):
            for edges in graph.pieces(len(weight)):
                mixed = functional.linear(functional.silu(_hidden(edges, *terms)), weight, bias)
                messages = functional.silu(mixed)
                gate = torch.addmv(gate_bias, messages, gate_weight[0]).sigmoid_()[:, None]
                received.index_add_(0, edges.receivers, messages.mul_(gate))
                if keep:
                    kept += [mixed, gate]
        ctx.graph, ctx.n_inputs = graph, len(inputs)
        ctx.save_for_backward(*inputs, *kept)
        return received

    @staticmethod
    def backward(ctx: Any, gradient: Tensor) -> tuple[Tensor | None, ...]:
        saved = ctx.saved_tensors
        inputs, kept = saved[: ctx.n_inputs], saved[ctx.n_inputs :]
        *terms, weight, _, gate_weight, _ = inputs
        totals = [torch.zeros_like(tensor) for tensor in inputs]
        to_receiver, to_sender, to_attributes, to_weight, to_bias, to_gate_weight, to_gate_bias = totals
        gradient = gradient.contiguous()
        for edges, mixed, gate in zip(ctx.graph.pieces(len(weight)), kept[::2], kept[1::2], strict=True):
            hidden, messages = _hidden(edges, *terms), functional.silu(mixed)
            to_messages = gradient.index_select(0, edges.receivers).mul_(gate)
            to_logit = (to_messages * messages).sum(1, keepdim=True).mul_(1 - gate)
            to_gate_weight[0].addmv_(messages.T, to_logit[:, 0])
            to_gate_bias += to_logit.sum()
            to_mixed = torch.ops.aten.silu_backward(to_messages.addcmul_(to_logit, gate_weight), mixed)
            to_weight.addmm_(to_mixed.T, functional.silu(hidden))
            to_bias += to_mixed.sum(0)
            to_hidden = torch.ops.aten.silu_backward(to_mixed @ weight, hidden)
            to_attributes.addmm_(edges.attributes.T, to_hidden)
            to_receiver.index_add_(0, edges.receivers, to_hidden)
            to_sender.index_add_(0, edges.senders, to_hidden)
        return None, None, *totals
