"""Regression: one number per label."""

import numpy as np
import pyarrow as pa

from ...arrays import Floats
from ...columns import flat_values
from ..spec import TaskSpec
from .base import Arrays, TaskKind, weighted_sums


class Regression(TaskKind):
    """Outcomes are `true_<label>` and `predicted_<label>`.

    Metrics are `mae_<label>` and `rmse_<label>`, and their means over labels, `mae` and `rmse`, if the
    predicted labels share a unit.
    """

    headline = "mae"
    higher_is_better = False
    truth_columns = ("label",)

    def separate_labels(self, spec: TaskSpec) -> bool:
        # The tasks without densities are the metal complexes, whose models learn one label at a time.
        return spec.threshold is None or len({label.unit for label in spec.labels}) > 1

    def unit(self, spec: TaskSpec, metric: str) -> str:
        units = {label.name: label.unit for label in spec.labels}
        return units.get(metric.partition("_")[2], spec.labels[0].unit)

    def answers(self, spec: TaskSpec, truth: pa.Table) -> Arrays:
        values = flat_values(truth["label"]).astype(np.float64).reshape(len(truth), len(spec.labels))
        return dict(zip(spec.label_names, values.T, strict=True))

    def outcomes(self, spec: TaskSpec, answers: Arrays, predicted: Arrays) -> Arrays:
        return {
            **{f"true_{name}": answers[name] for name in predicted},
            **{f"predicted_{name}": values for name, values in predicted.items()},
        }

    def metrics(self, spec: TaskSpec, outcomes: Arrays, weights: Floats) -> Arrays:
        errors = label_errors(spec, outcomes)
        count = weights.sum(axis=1)
        absolute = weighted_sums({name: np.abs(error) for name, error in errors.items()}, weights)
        squared = weighted_sums({name: error**2 for name, error in errors.items()}, weights)
        mae = {f"mae_{name}": total / count for name, total in absolute.items()}
        rmse = {f"rmse_{name}": np.sqrt(total / count) for name, total in squared.items()}
        if len({label.unit for label in spec.labels if label.name in errors}) > 1:
            return mae | rmse
        means = {"mae": np.mean(list(mae.values()), axis=0), "rmse": np.mean(list(rmse.values()), axis=0)}
        return means | mae | rmse


def label_errors(spec: TaskSpec, outcomes: Arrays) -> Arrays:
    """Predicted minus true, for each label that was predicted."""
    return {
        name: outcomes[f"predicted_{name}"] - outcomes[f"true_{name}"]
        for name in spec.label_names
        if f"predicted_{name}" in outcomes
    }
