"""Retrieval: one score per candidate, in both directions. A higher score is a better match."""

import numpy as np
import pyarrow as pa

from ...arrays import Floats
from ...columns import flat_values, list_lengths
from ...errors import InputError, first_few
from ..spec import TaskSpec
from .base import Arrays, TaskKind, weighted_sums

DIRECTIONS = ("density_to_structure", "structure_to_density")
TOP = (1, 3, 5)


class Retrieval(TaskKind):
    """Outcomes are `pool` and, per direction, the candidates `above_` and `tied_` with the partner.

    The partner is the candidate with the row's own id, unless a column `partner_<direction>` names it.
    """

    headline = "top1"
    higher_is_better = True
    truth_columns = ("candidates",)
    listed_by = "candidates"

    def prediction_columns(self, spec: TaskSpec) -> list[str]:
        return list(DIRECTIONS)

    def answers(self, spec: TaskSpec, truth: pa.Table) -> Arrays:
        pool = list_lengths(truth["candidates"])
        row = np.repeat(np.arange(len(truth)), pool)
        candidates = flat_values(truth["candidates"])
        answers: Arrays = {"pool": pool, "row": row}
        for direction in DIRECTIONS:
            column = f"partner_{direction}"
            partners = truth[column if column in truth.column_names else "id"].to_numpy()
            answers[direction] = np.flatnonzero(candidates == partners[row])
            listed = np.bincount(row[answers[direction]], minlength=len(truth))
            if wrong := truth["id"].filter(listed != 1).to_pylist():
                raise InputError(f"the candidates of {first_few(wrong)} do not list the partner exactly once")
        return answers

    def outcomes(self, spec: TaskSpec, answers: Arrays, predicted: Arrays) -> Arrays:
        row = answers["row"]
        outcomes: Arrays = {"pool": answers["pool"].astype(np.float64)}
        for direction, scores in predicted.items():
            partner_score = scores[answers[direction]][row]
            outcomes[f"above_{direction}"] = np.bincount(row, scores > partner_score)
            outcomes[f"tied_{direction}"] = np.bincount(row, scores == partner_score)
        return outcomes

    def metrics(self, spec: TaskSpec, outcomes: Arrays, weights: Floats) -> Arrays:
        hits = {f"top{k}_{way}": chance_in_top(outcomes, way, k) for way in DIRECTIONS for k in TOP}
        count = weights.sum(axis=1)
        each = {name: total / count for name, total in weighted_sums(hits, weights).items()}
        both = {f"top{k}": np.mean([each[f"top{k}_{way}"] for way in DIRECTIONS], axis=0) for k in TOP}
        return both | each

    def notes(self, outcomes: Arrays) -> list[str]:
        smallest, largest = outcomes["pool"].min(), outcomes["pool"].max()
        return [] if smallest == largest else [f"Pools hold from {smallest:.0f} to {largest:.0f} candidates."]


def chance_in_top(outcomes: Arrays, direction: str, k: int) -> Floats:
    """Per molecule, the chance that the partner is among the first `k` when ties are broken at random."""
    chance: Floats = np.clip((k - outcomes[f"above_{direction}"]) / outcomes[f"tied_{direction}"], 0, 1)
    return chance
