"""The model `delta-xtb`.

Frontier levels are the mean of two corrections: the networks', and a kernel model's for the orbitals that the
networks pick. The dipole's vector is corrected first, and its length after that. Any other label, such as the
spin splitting, is a kernel model of the features of the whole complex.
"""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
from pydantic import Field

from edbench_datasets.arrays import Floats
from edbench_datasets.molecules.molecule import Molecule
from edbench_datasets.scoring.floors import label_matrix, label_predictions
from edbench_datasets.tasks.spec import Label, TaskSpec

from ..estimator import Estimator, Options
from ..representations.rows import molecules_of, share_of
from ..representations.store import Arrays, digest, stored
from . import xtb
from .dipole import fit_dipole, linearised
from .features import Features, features_of
from .levels import fit_levels, predict_levels
from .ridge import fit_ridge, predict_ridge
from .scaling import fit_scaling, scaled

_LEVELS = [Label(name=name, unit="eV") for name in ("homo", "lumo", "gap")]
_DIPOLE = Label(name="dipole_magnitude", unit="D")
_PREDICTED_AT_ONCE = 2048
# The features of the rows that were last trained on, which the next fold mostly shares.
_recent: dict[str, Features] = {}


class DeltaOptions(Options):
    """Attributes:
    networks: how many are averaged.
    fraction: of the training rows to learn from, for learning curves.
    """

    networks: int = Field(default=1, ge=1, le=32)
    epochs: int = Field(default=40, ge=1, le=10_000)
    fraction: float = Field(default=1.0, gt=0, le=1)


class DeltaXtb(Estimator):
    seeded = True
    settings: DeltaOptions

    @classmethod
    def preset(cls, name: str, task: TaskSpec) -> Options:
        return DeltaOptions(networks=4) if name == "paper" else DeltaOptions()

    @property
    def n_parameters(self) -> int:
        """The kernel models' stored rows and the scalings are not counted."""
        learned = ("network", "dipole weights")
        return sum(
            values.size
            for name, values in self.weights.items()
            if name.startswith(learned) or name.endswith(("/coefficients", "/metric"))
        )

    def fit(self, train: pa.Table, validation: pa.Table | None, folder: Path) -> None:
        train = share_of(train, self.settings.fraction)
        self.weights = {"training_rows": np.array(len(train))}
        self._estimates(_features(molecules_of(train), remember=True), label_matrix(train))

    def predict(self, rows: pa.Table) -> pa.Table:
        molecules = molecules_of(rows)
        predicted = np.empty((len(molecules), len(self.task.labels)))
        for start in range(0, len(molecules), _PREDICTED_AT_ONCE):
            part = slice(start, start + _PREDICTED_AT_ONCE)
            predicted[part] = self._estimates(_features(molecules[part], remember=False), None)
        return label_predictions(self.task, rows, predicted)

    def facts(self) -> dict[str, Any]:
        return {"training_rows": int(self.weights["training_rows"])}

    def _estimates(self, features: Features, answers: Floats | None) -> Floats:
        """[rows, labels]. Given `answers`, each stage is fitted before it is used."""
        labels = self.task.labels
        whole = self._scaled("whole", features.whole)
        estimates = np.empty((len(whole), len(labels)))
        if columns := [place for place, label in enumerate(labels) if label in _LEVELS]:
            kinds = [_LEVELS.index(labels[place]) for place in columns]
            estimates[:, columns] = self._levels(
                features, whole, kinds, None if answers is None else answers[:, columns]
            )
        for place, label in enumerate(labels):
            known = None if answers is None else answers[:, [place]]
            if label == _DIPOLE:
                estimates[:, [place]] = self._dipole(features, whole, known)
            elif label not in _LEVELS:
                estimates[:, [place]] = self._corrected(
                    f"label {place}", whole, np.zeros((len(whole), 1)), known
                )
        return estimates

    def _levels(self, features: Features, whole: Floats, kinds: list[int], answers: Floats | None) -> Floats:
        # Where every complex is a singlet, the second spin repeats the first.
        spins = 1 if np.array_equal(*features.orbitals.transpose(2, 0, 1, 3, 4)) else 2
        levels = features.levels[:, :, :spins].reshape(len(whole), 2, -1)
        orbitals = self._scaled("orbitals", features.orbitals[:, :, :spins].reshape(*levels.shape, -1))
        outputs = []
        for number in range(self.settings.networks):
            if answers is not None:
                targets = np.full((len(whole), len(_LEVELS)), np.nan)
                targets[:, kinds] = answers
                seed = self.seed * 32 + number
                self._keep(
                    f"network {number}",
                    fit_levels(levels, orbitals, whole, targets, self.settings.epochs, seed),
                )
            outputs.append(predict_levels(self._kept(f"network {number}"), levels, orbitals, whole))
        frontier, chosen = (np.mean(each, axis=0) for each in zip(*outputs, strict=True))
        picked = np.column_stack([(chosen[:, :, None] @ orbitals).reshape(len(whole), -1), whole])
        kernel = self._corrected(
            "levels", picked, _with_gap((chosen * levels).sum(axis=-1))[:, kinds], answers
        )
        return (_with_gap(frontier)[:, kinds] + kernel) / 2

    def _dipole(self, features: Features, whole: Floats, answers: Floats | None) -> Floats:
        if answers is not None:
            self.weights["dipole weights"] = fit_dipole(features.dipole, features.vectors, answers[:, 0])
        lengths, slopes = linearised(features.dipole, features.vectors, self.weights["dipole weights"])
        corrected = self._corrected(
            "dipole", np.column_stack([slopes, lengths, whole]), lengths[:, None], answers
        )
        return np.maximum(corrected, 0)

    def _corrected(self, name: str, inputs: Floats, estimates: Floats, answers: Floats | None) -> Floats:
        """`estimates` plus a kernel model of their errors, which on its own rows is all but exact."""
        inputs = self._scaled(f"{name} inputs", inputs)
        if answers is None:
            return estimates + predict_ridge(self._kept(name), inputs)
        self._keep(name, fit_ridge(inputs, answers - estimates))
        return answers

    def _scaled(self, name: str, values: Floats) -> Floats:
        if not self._kept(name):
            self._keep(name, fit_scaling(values))
        return scaled(values, self._kept(name))

    def _keep(self, stage: str, arrays: Arrays) -> None:
        self.weights |= {f"{stage}/{name}": values for name, values in arrays.items()}

    def _kept(self, stage: str) -> Arrays:
        return {
            name.partition("/")[2]: values
            for name, values in self.weights.items()
            if name.startswith(f"{stage}/")
        }


def _with_gap(frontier: Floats) -> Floats:
    return np.column_stack([frontier, frontier[:, 1] - frontier[:, 0]])


def _features(molecules: Sequence[Molecule], remember: bool) -> Features:
    keyed = [(digest(molecule), molecule) for molecule in molecules]
    new = {key: molecule for key, molecule in keyed if key not in _recent}
    summaries = stored(xtb.CACHE_NAME, xtb.summarise, list(new.values()))
    found = _recent | dict(zip(new, map(features_of, new.values(), summaries), strict=True))
    if remember:
        _recent.clear()
        _recent.update({key: found[key] for key, _ in keyed})
    return Features(*map(np.stack, zip(*(found[key] for key, _ in keyed), strict=True)))
