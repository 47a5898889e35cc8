"""An entry's results molecule by molecule. They hold the answers, so hidden boards never come here."""

from dataclasses import dataclass
from functools import lru_cache

import numpy as np
import pyarrow as pa

from edbench_datasets.arrays import Floats
from edbench_datasets.release.reader import Release
from edbench_datasets.release.schema import task_schema
from edbench_datasets.scoring.reference import read_outcomes
from edbench_datasets.tasks.kinds import Arrays
from edbench_datasets.tasks.kinds.base import ratio
from edbench_datasets.tasks.kinds.regression import label_errors
from edbench_datasets.tasks.kinds.retrieval import DIRECTIONS

from ..boards import Board
from ..entries import Entry
from ..service import Leaderboard

_PARITY_POINTS = 3000


@dataclass(frozen=True, eq=False)
class Diagnosis:
    """Arrays are in the order of the molecules' ids.

    Attributes:
        outcomes: the first run's.
        errors: each molecule's, as `error_title` describes it, averaged over the runs.
        parity: true and predicted values of the first run, and their molecules' places, if there are any.
    """

    entry: Entry
    outcomes: Arrays
    errors: Floats
    parity: Arrays | None


def diagnose(leaderboard: Leaderboard, board: Board, entry: Entry, label: str | None) -> Diagnosis:
    """`label` is the one to look at in a regression."""
    runs = [read_outcomes(leaderboard.store.run_file(run, "outcomes")) for run in entry.result.runs]
    errors = np.mean([_errors(board, outcomes, label) for outcomes in runs], axis=0)
    parity = None
    if label is not None:
        parity = {side: runs[0][f"{side}_{label}"] for side in ("true", "predicted")}
        parity["molecule"] = np.arange(len(errors))
    elif board.spec.kind == "field" and entry.result.has_predictions:
        parity = _sampled_points(leaderboard, board, entry)
    return Diagnosis(entry, runs[0], errors, parity)


def error_title(board: Board, label: str | None) -> str:
    if board.spec.kind == "classification":
        return "Error in probability"
    if board.spec.kind == "retrieval":
        return "Partner's rank"
    unit = board.kind.unit(board.spec, f"mae_{label}" if label else "mae")
    return f"Absolute error ({unit})" if unit else "Absolute error"


def molecules_of(release: Release, board: Board, split: str = "test") -> pa.Table:
    """A split's rows without their clouds, sorted by id."""
    return _molecules(release, board.view.config, board.view.scheme, split)


@lru_cache(maxsize=32)
def _molecules(release: Release, config: str, scheme: str | None, split: str) -> pa.Table:
    view = release.view(config, scheme)
    stored = task_schema(view.spec).names
    columns = [name for name in ("id", "smiles", "atomic_numbers", "charge") if name in stored]
    return release.table(view, split, columns).sort_by("id")


def _errors(board: Board, outcomes: Arrays, label: str | None) -> Floats:
    errors: Floats
    if label is not None:
        errors = np.abs(label_errors(board.spec, outcomes)[label])
    elif board.spec.kind == "classification":
        errors = np.abs(outcomes["predicted"] - outcomes["true"])
    elif board.spec.kind == "retrieval":
        ranks = [outcomes[f"above_{way}"] + (outcomes[f"tied_{way}"] + 1) / 2 for way in DIRECTIONS]
        errors = np.mean(ranks, axis=0)
    else:
        errors = ratio(outcomes["error"], outcomes["points"])
    return errors


def _sampled_points(leaderboard: Leaderboard, board: Board, entry: Entry) -> Arrays:
    scorer = leaderboard.marker(board.view).scorer
    (predicted,) = scorer.questions.read(
        leaderboard.store.run_file(entry.result.runs[0], "predictions")
    ).values()
    chosen = np.random.default_rng(0).choice(
        len(predicted), min(len(predicted), _PARITY_POINTS), replace=False
    )
    rows = np.searchsorted(np.cumsum(scorer.answers["points"]), chosen, side="right")
    places = np.searchsorted(scorer.sorted_ids, scorer.questions.ids.take(rows).to_pylist())
    return {"true": scorer.answers["density"][chosen], "predicted": predicted[chosen], "molecule": places}
