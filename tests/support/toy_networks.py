"""Networks as a user would write them, small enough to train in a test."""

import torch
from torch import nn

from edbench_baselines import Network, Settings


class Pooled(Network):
    """The mean over points of a perceptron."""

    def __init__(self, n_outputs: int, width: int = 8, dropout: float = 0.0):
        super().__init__(n_outputs)
        self.layers = nn.Sequential(
            nn.Linear(4, width), nn.SiLU(), nn.Dropout(dropout), nn.Linear(width, n_outputs)
        )

    @classmethod
    def settings(cls, preset, task):
        return Settings(epochs=3, batch_size=8, num_points=32, learning_rate=0.01)

    def forward(self, batch):
        return self.layers(torch.cat([batch.points, batch.density[..., None]], 2)).mean(1)


class Atomwise(Network):
    """The sum over atoms of a row for each element."""

    tracks = ("structure",)

    def __init__(self, n_outputs: int):
        super().__init__(n_outputs)
        self.rows = nn.Parameter(0.01 * torch.randn(119, n_outputs))

    @classmethod
    def settings(cls, preset, task):
        return Settings(epochs=3, batch_size=8, learning_rate=0.01)

    def forward(self, batch):
        return (self.rows[batch.atomic_numbers] * batch.atom_mask[..., None]).sum(1)


class Radial(Network):
    """A density from the distance to the nearest atom."""

    tracks, kinds = ("structure",), ("field",)

    def __init__(self, n_outputs: int):
        super().__init__(n_outputs)
        self.layers = nn.Sequential(nn.Linear(1, 8), nn.Tanh(), nn.Linear(8, 1))

    @classmethod
    def settings(cls, preset, task):
        return Settings(epochs=2, batch_size=8, num_points=64, loss="mae", learning_rate=0.05)

    def forward(self, batch):
        distances = (batch.points[:, :, None] - batch.positions[:, None]).norm(dim=3)
        nearest = distances.masked_fill(~batch.atom_mask[:, None], torch.inf).amin(2, keepdim=True)
        return self.layers(nearest)[..., 0]
