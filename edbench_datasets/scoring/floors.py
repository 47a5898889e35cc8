"""Floors: what a task gives away to a guess that learns next to nothing. They need NumPy alone."""

from abc import ABC, abstractmethod
from collections import defaultdict
from contextlib import suppress

import numpy as np
import pyarrow as pa

from ..arrays import Floats
from ..columns import flat_values, list_column, list_lengths, row_arrays
from ..density.promolecule import promolecule_density
from ..errors import InputError
from ..molecules.molecule import N_ELEMENTS
from ..release.origin import Origin
from ..release.reader import Release
from ..tasks.kinds import Arrays, kind_of
from ..tasks.kinds.retrieval import DIRECTIONS
from ..tasks.spec import TaskSpec
from .model_rows import asked, is_out_of_fold, label_matrix, label_predictions, question_rows

# The start of a cloud is a farthest-point sample, so this many points cover the molecule.
_COMPARED_POINTS = 512


class Floor(ABC):
    """Attributes:
    kinds: the kinds of task that it can do.
    reads: the columns that it needs besides ids, candidates, a field's points and the training answers.
    """

    name: str
    description: str
    kinds: tuple[str, ...]
    reads: tuple[str, ...] = ()

    def tracks(self, spec: TaskSpec) -> list[str]:
        """The tracks that show it all that it needs; none if it cannot do the task."""
        needed = set(self.columns(spec))
        return [name for name, seen in spec.tracks.items() if spec.kind in self.kinds and needed <= set(seen)]

    def columns(self, spec: TaskSpec) -> list[str]:
        """The input columns that `predict` reads."""
        return [*self.reads, *(["points"] if spec.kind == "field" else [])]

    def training_columns(self, spec: TaskSpec) -> list[str]:
        """The columns that `fit` reads."""
        return []

    def fit(self, spec: TaskSpec, train: pa.Table) -> Arrays:
        return {}

    @abstractmethod
    def predict(self, spec: TaskSpec, weights: Arrays, rows: pa.Table) -> pa.Table:
        """Predictions for `rows`, as `question_rows` gives them, in their order."""


class Mean(Floor):
    name = "mean"
    description = "The mean of the training answers, whatever the molecule."
    kinds = ("regression", "classification", "retrieval", "field")

    def training_columns(self, spec: TaskSpec) -> list[str]:
        return {"retrieval": [], "field": ["density"]}.get(spec.kind, ["label"])

    def fit(self, spec: TaskSpec, train: pa.Table) -> Arrays:
        if spec.kind == "retrieval":
            return {"mean": np.zeros(len(DIRECTIONS))}
        if spec.kind == "field":
            total = sum(row.sum(dtype=np.float64) for row in row_arrays(train["density"]))
            return {"mean": np.array([total / max(list_lengths(train["density"]).sum(), 1)])}
        return {"mean": label_matrix(train).mean(axis=0)}

    def predict(self, spec: TaskSpec, weights: Arrays, rows: pa.Table) -> pa.Table:
        kind = kind_of(spec)
        if kind.listed_by is None:
            return label_predictions(spec, rows, np.tile(weights["mean"], (len(rows), 1)))
        lengths = list_lengths(rows[kind.listed_by])
        columns = {
            name: list_column([np.broadcast_to(np.float32(mean), length) for length in lengths], np.float32)
            for name, mean in zip(kind.prediction_columns(spec), weights["mean"], strict=True)
        }
        return pa.table({"id": rows["id"], **columns})


class Composition(Floor):
    name = "composition"
    description = "A least-squares line through the counts of each element."
    kinds = ("regression", "classification")
    reads = ("atomic_numbers",)

    def training_columns(self, spec: TaskSpec) -> list[str]:
        return ["atomic_numbers", "label"]

    def fit(self, spec: TaskSpec, train: pa.Table) -> Arrays:
        counts, labels = element_counts(train), label_matrix(train)
        typical, mean = counts.mean(axis=0), labels.mean(axis=0)
        # The shortest solution: an element whose count never varies in training gets no weight.
        slopes = np.linalg.lstsq(counts - typical, labels - mean)[0]
        return {"slopes": slopes, "intercept": mean - typical @ slopes}

    def predict(self, spec: TaskSpec, weights: Arrays, rows: pa.Table) -> pa.Table:
        # Once for each formula, so that rounding cannot break the ties between isomers.
        formulas, places = np.unique(element_counts(rows), axis=0, return_inverse=True)
        values = (formulas @ weights["slopes"] + weights["intercept"])[places]
        return label_predictions(spec, rows, values.clip(*kind_of(spec).bounds))


class Promolecule(Floor):
    name = "promolecule"
    description = "The sum of free-atom densities, with no training."
    kinds = ("field", "retrieval")
    reads = ("atomic_numbers", "positions")

    def columns(self, spec: TaskSpec) -> list[str]:
        return [*self.reads, "points", *(["density"] if spec.kind == "retrieval" else [])]

    def predict(self, spec: TaskSpec, weights: Arrays, rows: pa.Table) -> pa.Table:
        _require_atoms(rows)
        if spec.kind == "retrieval":
            return _matches(rows)
        molecules = zip(*(row_arrays(rows[name]) for name in self.columns(spec)), strict=True)
        densities = [promolecule_density(*molecule).astype(np.float32) for molecule in molecules]
        return pa.table({"id": rows["id"], spec.label_names[0]: list_column(densities, np.float32)})


FLOORS: dict[str, Floor] = {floor.name: floor for floor in (Mean(), Composition(), Promolecule())}


def floor_predictions(release: Release, view: Origin, split: str = "test") -> dict[str, pa.Table]:
    """By name, the predictions for `split` of every floor that the task and its data allow."""
    spec, predictions = view.spec, {}
    if is_out_of_fold(view):
        folds = [floor_predictions(release, view.model_copy(update={"scheme": fold})) for fold in spec.folds]
        return {name: pa.concat_tables(fold[name] for fold in folds) for name in folds[0]}
    if "train" not in release.splits(view):
        return {}
    for floor in FLOORS.values():
        if floor.tracks(spec):
            train = release.table(view, "train", ["id", *floor.training_columns(spec)])
            rows = question_rows(release, view, split, floor.columns(spec))
            # Imported densities may lack their atoms, or hold elements that have no free-atom density.
            with suppress(InputError):
                predictions[floor.name] = asked(floor.predict(spec, floor.fit(spec, train), rows), rows)
    return predictions


def element_counts(rows: pa.Table) -> Floats:
    """[n_rows, 119], by atomic number."""
    _require_atoms(rows)
    molecules = np.repeat(np.arange(len(rows)), list_lengths(rows["atomic_numbers"]))
    cells = molecules * N_ELEMENTS + flat_values(rows["atomic_numbers"])
    return np.bincount(cells, minlength=len(rows) * N_ELEMENTS).reshape(len(rows), -1).astype(np.float64)


def _require_atoms(rows: pa.Table) -> None:
    if rows["atomic_numbers"].null_count:
        raise InputError("this floor needs each molecule's atoms, and these rows lack them")


def _matches(rows: pa.Table) -> pa.Table:
    """Minus the mean relative difference between a promolecule and a density, for each candidate."""
    numbers, positions = row_arrays(rows["atomic_numbers"]), row_arrays(rows["positions"])
    points, densities = (
        [row[:_COMPARED_POINTS] for row in row_arrays(rows[name])] for name in ("points", "density")
    )
    place = {name: row for row, name in enumerate(rows["id"].to_pylist())}
    pools = [[place[name] for name in pool] for pool in rows["candidates"].to_pylist()]
    compared = defaultdict(set)
    for row, pool in enumerate(pools):
        compared[row].update(pool)
        for candidate in pool:
            compared[candidate].add(row)
    match = {}
    for structure, others in compared.items():
        for cloud in others:
            guess = promolecule_density(numbers[structure], positions[structure], points[cloud])
            differences = np.abs(guess - densities[cloud]) / np.maximum(guess + densities[cloud], 1e-30)
            match[structure, cloud] = -differences.mean() if len(differences) else -1.0
    to_structure = [np.array([match[other, row] for other in pool]) for row, pool in enumerate(pools)]
    to_density = [np.array([match[row, other] for other in pool]) for row, pool in enumerate(pools)]
    scores = (list_column(each, np.float64) for each in (to_structure, to_density))
    return pa.table({"id": rows["id"], **dict(zip(DIRECTIONS, scores, strict=True))})
