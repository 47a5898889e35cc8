"""Retrieval's two encoders as one network."""

from collections.abc import Iterable
from typing import Any, ClassVar

import torch
from torch import Tensor, nn

from edbench_datasets.batches import Batch
from edbench_datasets.tasks.spec import DENSITY_COLUMNS, STRUCTURE_COLUMNS, TaskSpec

from .network import Network, Settings, build

_COLUMNS = {"structure": STRUCTURE_COLUMNS, "density": DENSITY_COLUMNS}
_MASKS = {"structure": "atom_mask", "density": "point_mask"}


class Pair(Network):
    """Each encoder is shown its own modality and nothing of the other. The outputs are [B, 2, n_outputs].

    `structure` and `density` are the encoders' architectures. The density encoder sets the schedule.
    """

    tracks = ("both",)
    kinds = ("retrieval",)
    classes: ClassVar[dict[str, type[Network]]]

    def __init__(self, n_outputs: int, structure: dict[str, Any], density: dict[str, Any]):
        super().__init__(n_outputs)
        architectures = {"structure": structure, "density": density}
        self._encoders = {
            side: build(self.classes[side], n_outputs, architectures[side]) for side in _COLUMNS
        }
        self.encoders = nn.ModuleDict(self._encoders)

    @classmethod
    def settings(cls, preset: str, task: TaskSpec) -> Settings:
        own = {
            side: cls.classes[side].settings(preset, task.model_copy(update={"tracks": {side: columns}}))
            for side, columns in _COLUMNS.items()
        }
        architecture = {side: settings.architecture for side, settings in own.items()}
        return own["density"].model_copy(update={"architecture": architecture})

    def calibrate(self, batches: Iterable[Batch]) -> None:
        for side, encoder in self._encoders.items():
            encoder.calibrate(_only(side, batch) for batch in batches)

    def prepare(self, molecule: Batch) -> dict[str, Tensor]:
        return {
            f"{side}.{name}": tensor
            for side, encoder in self._encoders.items()
            for name, tensor in encoder.prepare(_only(side, molecule)).items()
        }

    def forward(self, batch: Batch) -> Tensor:
        return torch.stack([encoder(_only(side, batch)) for side, encoder in self._encoders.items()], 1)


def _only(side: str, batch: Batch) -> Batch:
    prefix = f"{side}."
    extras = {
        name.removeprefix(prefix): each for name, each in batch.extras.items() if name.startswith(prefix)
    }
    fields = {name: getattr(batch, name) for name in (*_COLUMNS[side], _MASKS[side])}
    return Batch(batch.ids, **fields, extras=extras)
