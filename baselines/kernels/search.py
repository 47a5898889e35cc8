"""Choosing a kernel, width and regulariser for each target, from the training rows alone.

The kernel is exp(-distance / width), with no centring, scaling or intercept. Widths and regularisers are
given by their decimal logarithms. Every factorisation serves all the targets.
"""

from collections.abc import Callable, Mapping, Sequence
from functools import cache, lru_cache
from typing import NamedTuple

import numpy as np
from scipy.linalg import lapack

from edbench_datasets.arrays import Floats, Ints
from edbench_datasets.errors import InputError

LOG_WIDTHS = tuple(step / 2 for step in range(13))
LOG_RIDGES = (-10.0, -7.5, -5.0, -2.5, 0.0)
N_INNER_FOLDS = 5
# The race: the share of the rows that its first round learns from, and how many settings go on from each
# round.
_FIRST_SHARE, _LEAST_ROWS = 0.2, 300
_SECOND_ROUND, _FINALISTS = 4, 2


class Setting(NamedTuple):
    kernel: str
    log_width: float
    log_ridge: float


class Choice(NamedTuple):
    """`error` is the mean MAE of the inner folds."""

    setting: Setting
    error: float


def kernel_matrix(distances: Floats, log_width: float) -> Floats:
    kernel: Floats = distances * -(10.0**-log_width)
    # Subnormal numbers would slow the factorisation a hundredfold.
    return np.exp(np.maximum(kernel, -100, out=kernel), out=kernel)


def solve(kernel: Floats, log_ridge: float, targets: Floats) -> Floats | None:
    """Coefficients [rows, targets], or None if `kernel`, which is overwritten, does not factorise."""
    kernel.flat[:: len(kernel) + 1] += 10.0**log_ridge
    factor, failed = lapack.dpotrf(kernel.T, lower=True, overwrite_a=True, clean=False)
    return None if failed else lapack.dpotrs(factor, targets, lower=True)[0]


def search_rows(n_rows: int) -> Ints:
    """The authors search on 80% of the training rows, as scikit-learn's `train_test_split` deals them."""
    rows = np.random.RandomState(0).permutation(n_rows)[-(-n_rows // 5) :]
    if len(rows) < N_INNER_FOLDS:
        raise InputError(f"kernel ridge regression needs at least 7 training rows, not {n_rows}")
    return rows


class Search:
    """Args:
    distances: for each kernel, [rows, rows], in the order of `search_rows`.
    targets: [rows, targets].
    """

    def __init__(self, distances: Mapping[str, Floats], targets: Floats):
        self._distances, self._targets = distances, targets
        self._folds = [(part[0], part[-1] + 1) for part in np.array_split(range(len(targets)), N_INNER_FOLDS)]
        self._fold_errors: dict[tuple[Setting, int], Floats] = {}
        self._last_kernel: tuple[object, Floats] = (None, np.zeros(0))

    def exhaustive(self) -> list[list[Choice]]:
        """The paper's search. For each target, the settings that it tried, best first."""
        return [
            self._ranked(
                [each for name in self._distances for each in _grid(name, self._error, target)], target
            )
            for target in range(self._targets.shape[1])
        ]

    def race(self) -> list[list[Choice]]:
        """The same grid at a fraction of the cost: all settings learn from a few rows, each kernel's best
        meet on one inner fold, and the best of those on all five."""
        n_rows, targets = len(self._targets), range(self._targets.shape[1])
        n_first = max(_LEAST_ROWS, round(_FIRST_SHARE * n_rows))
        if 2 * n_first > n_rows:
            return self.exhaustive()

        @lru_cache(maxsize=1)
        def narrow_kernel(name: str, log_width: float) -> Floats:
            return kernel_matrix(self._distances[name][:, :n_first], log_width)

        @cache
        def rough(setting: Setting) -> Floats:
            kernel = narrow_kernel(setting.kernel, setting.log_width)
            known, held = self._targets[:n_first], self._targets[n_first:]
            return _errors(kernel[:n_first].copy(), kernel[n_first:], setting.log_ridge, known, held)

        second = [
            [each for name in self._distances for each in _grid(name, rough, target)[:_SECOND_ROUND]]
            for target in targets
        ]
        # In order, so that settings of one width share its kernel.
        first_fold = {each: self._fold_error(each, 0) for each in sorted(set().union(*second))}
        finalists = [
            _best_first(second[target], first_fold.__getitem__, target)[:_FINALISTS] for target in targets
        ]
        for setting in sorted(set().union(*finalists)):
            self._error(setting)
        return [self._ranked(finalists[target], target) for target in targets]

    def _ranked(self, settings: Sequence[Setting], target: int) -> list[Choice]:
        ordered = _best_first(settings, self._error, target)
        return [Choice(each, float(self._error(each)[target])) for each in ordered]

    def _error(self, setting: Setting) -> Floats:
        errors: Floats = np.mean([self._fold_error(setting, fold) for fold in range(N_INNER_FOLDS)], axis=0)
        return errors

    def _fold_error(self, setting: Setting, fold: int) -> Floats:
        if (setting, fold) not in self._fold_errors:
            if self._last_kernel[0] != setting[:2]:
                self._last_kernel = (
                    setting[:2],
                    kernel_matrix(self._distances[setting.kernel], setting.log_width),
                )
            kernel, (start, stop) = self._last_kernel[1], self._folds[fold]
            kept, held = (slice(start), slice(stop, None)), slice(start, stop)
            square = np.block([[kernel[rows, columns] for columns in kept] for rows in kept])
            across = np.hstack([kernel[held, columns] for columns in kept])
            known = np.delete(self._targets, held, axis=0)
            self._fold_errors[setting, fold] = _errors(
                square, across, setting.log_ridge, known, self._targets[held]
            )
        return self._fold_errors[setting, fold]


def _errors(square: Floats, across: Floats, log_ridge: float, known: Floats, held: Floats) -> Floats:
    """The MAE of each target on the held rows; infinite if the factorisation fails."""
    coefficients = solve(square, log_ridge, known)
    if coefficients is None:
        return np.full(known.shape[1], np.inf)
    errors: Floats = np.abs(across @ coefficients - held).mean(axis=0)
    return errors


def _best_first(
    settings: Sequence[Setting], errors: Callable[[Setting], Floats], target: int
) -> list[Setting]:
    return sorted(settings, key=lambda setting: errors(setting)[target])


def _grid(kernel: str, errors: Callable[[Setting], Floats], target: int) -> list[Setting]:
    """The settings tried, best first. While the outermost width wins, four more are added beyond it."""
    widths: Sequence[float] = LOG_WIDTHS
    outward = {LOG_WIDTHS[0]: -0.5, LOG_WIDTHS[-1]: 0.5}
    tried: list[Setting] = []
    while True:
        added = [Setting(kernel, width, ridge) for width in widths for ridge in LOG_RIDGES]
        tried = _best_first(tried + added, errors, target)
        if (step := outward.get(tried[0].log_width)) is None:
            return tried
        widths = [tried[0].log_width + step * count for count in range(1, 5)]
        outward = {widths[-1]: step}
