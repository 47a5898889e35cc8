"""Kernel ridge regression that learns its own metric: a recursive feature machine (Radhakrishnan et al.)."""

import numpy as np
import scipy.linalg

from edbench_datasets.arrays import Floats

from ..representations.store import Arrays

_RIDGE, _WIDTH, _ROUNDS, _POWER = 1e-3, 4.0, 2, 0.25


def fit_ridge(features: Floats, targets: Floats) -> Arrays:
    """For scaled features [n, features] and targets [n, targets] of one unit.

    After each fit, distances are stretched along the directions in which the fitted function changes most.
    """
    offsets = targets.mean(axis=0)
    centred = (targets - offsets).astype(np.float32)
    metric = np.eye(features.shape[1], dtype=np.float32)
    for remaining in range(_ROUNDS, -1, -1):
        metric /= _WIDTH * np.sqrt(2 * (features @ metric).var(axis=0).sum()) or 1
        points = features @ metric
        distances = _distances(points, points)
        np.fill_diagonal(distances, 0)
        kernel = np.exp(-distances)
        # Rounding leaves equal rows slightly apart; they have no direction between them.
        slopes = (
            np.divide(kernel, distances, out=np.zeros_like(kernel), where=distances > 2e-3)
            if remaining
            else None
        )
        kernel.flat[:: len(kernel) + 1] += _RIDGE
        factor = scipy.linalg.cho_factor(kernel.T, lower=True, overwrite_a=True, check_finite=False)
        coefficients = scipy.linalg.cho_solve(factor, centred, check_finite=False)
        if slopes is not None:
            gradients = (
                np.concatenate(
                    [
                        slopes @ (each[:, None] * points) - (slopes @ each)[:, None] * points
                        for each in coefficients.T
                    ]
                )
                @ metric
            )
            values, vectors = np.linalg.eigh((gradients.T @ gradients).astype(float))
            stretch = (np.maximum(values, 0) / (values[-1] or 1) + 1e-6) ** _POWER
            metric = (vectors * stretch @ vectors.T).astype(np.float32)
    return {"metric": metric, "points": points, "coefficients": coefficients, "offsets": offsets}


def predict_ridge(weights: Arrays, features: Floats) -> Floats:
    distances = _distances((features @ weights["metric"]).astype(float), weights["points"].astype(float))
    predicted: Floats = np.exp(-distances) @ weights["coefficients"] + weights["offsets"]
    return predicted


def _distances(first: Floats, second: Floats) -> Floats:
    squared: Floats = first @ second.T
    squared *= -2
    squared += np.square(first).sum(axis=1)[:, None]
    squared += np.square(second).sum(axis=1)
    return np.sqrt(np.maximum(squared, 0, out=squared), out=squared)
