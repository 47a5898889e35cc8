"""X-3D, whose later stages generate a kernel for each neighbourhood from its shape."""

import torch
from torch import Tensor, nn
from torch.nn import functional

from ..layers.neighbourhoods import Neighbourhoods
from ..layers.norm import FoldedBatchNorm, LinearNorm, VectorNorm
from ..layers.segments import segment_softmax, segment_sum
from .point_network import PointNetwork

_PLAIN_STAGES = 2
_CODE_WIDTH = 32
# A singular vector has no sign of its own. It is turned towards this direction, to which no short lattice
# vector is perpendicular.
FORWARDS = (1.0, 0.3679, 0.1013)


def shape_descriptors(balls: Neighbourhoods) -> Tensor:
    """[B n, 15]: three ratios of singular values, extent, centre, deviation and main axis."""
    # A centre that is its own only neighbour has no extent, and the identity for singular vectors.
    crowded = (balls.hits > 1).nonzero()[:, 0]
    descriptors = balls.centres.new_zeros(len(balls), 15)
    descriptors[:, 12] = 1

    offsets = balls.padded_offsets(crowded)
    _, values, axes = torch.linalg.svd(offsets, full_matrices=False)
    ratios = (values - functional.pad(values[:, 1:], (0, 1))) / (values[:, :1] + 1e-10)
    extent = (values[..., None] * axes.abs()).sum(1)
    deviation = ((offsets - offsets.mean(1, keepdim=True)).square().sum(1) / (balls.size - 1)).sqrt()
    main_axis = axes[:, 0] * (axes[:, 0] * axes.new_tensor(FORWARDS)).sum(1, keepdim=True).sign()
    descriptors[crowded] = torch.cat([ratios, extent, torch.zeros_like(extent), deviation, main_axis], 1)
    descriptors[:, 6:9] = balls.centres
    return descriptors


class PlainStage(nn.Module):
    def __init__(self, width: int):
        super().__init__()
        self.feature = LinearNorm(width, 2 * width)
        self.offset = VectorNorm(2 * width)

    def forward(self, features: Tensor, balls: Neighbourhoods) -> Tensor:
        neighbours, offsets = self.encode(features, balls)
        return balls.largest(neighbours + offsets)

    def encode(self, features: Tensor, balls: Neighbourhoods) -> tuple[Tensor, Tensor]:
        """Each edge's neighbour and offset, [E, 2 width] each."""
        neighbours = balls.at_senders(self.feature(features).relu_())
        return neighbours, self.offset(balls.offsets, balls.copies).relu_()


class ShapeStage(PlainStage):
    def __init__(self, width: int):
        super().__init__(width)
        self.code = nn.Sequential(nn.Linear(15, _CODE_WIDTH), nn.LayerNorm(_CODE_WIDTH))
        self.key = nn.Linear(3, _CODE_WIDTH)
        self.value = nn.Linear(3, _CODE_WIDTH)
        self.kernel = nn.Linear(_CODE_WIDTH, 4 * 2 * width)
        self.kernel_norm = FoldedBatchNorm(2 * width)

    def forward(self, features: Tensor, balls: Neighbourhoods) -> Tensor:
        code = self.code(shape_descriptors(balls))
        scores = (self.key(balls.offsets) * balls.at_receivers(code)).sum(1) + balls.copies.share.log()
        attention = segment_softmax(scores[:, None], balls.receivers, len(balls))
        # The attention sums to one, so the linear map of the offsets can follow their average.
        code = code + self.value(segment_sum(attention * balls.offsets, balls.receivers, len(balls)))
        response = self.kernel_norm(self._respond(balls.at_receivers(code), balls.offsets), balls.copies)
        return balls.largest(torch.addcmul(response.relu_(), *self.encode(features, balls)))

    def _respond(self, code: Tensor, offsets: Tensor) -> Tensor:
        """The kernel of `code` [E, 32] applied to `offsets` [E, 3]: bilinear, so no kernel is formed."""
        code, offsets = functional.pad(code, (0, 1), value=1), functional.pad(offsets, (0, 1), value=1)
        weight = torch.cat([self.kernel.weight, self.kernel.bias[:, None]], 1).unflatten(0, (-1, 4))
        return functional.linear((offsets[:, :, None] * code[:, None]).flatten(1), weight.flatten(1))


class SummedStage(nn.Module):
    def __init__(self, width: int):
        super().__init__()
        self.feature = LinearNorm(width, width)
        self.position = VectorNorm(width)

    def forward(self, features: Tensor, points: Tensor) -> Tensor:
        result: Tensor = self.feature(features).relu_() + self.position(points).relu_()
        return result


class X3D(PointNetwork):
    def make_stage(self, index: int, width: int) -> nn.Module:
        return PlainStage(width) if index < _PLAIN_STAGES else ShapeStage(width)

    def make_global_stage(self, width: int) -> nn.Module:
        return SummedStage(width)
