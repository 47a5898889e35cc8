"""Density-fitted Coulomb and exchange matrices from one stored table of three-centre integrals."""

from itertools import pairwise

import numpy as np
from scipy.linalg import blas, cholesky

from edbench_datasets.arrays import Floats, Ints
from edbench_datasets.density.basis import Basis

from .fitting_shells import batch_shells
from .lanes import WIDTH, double, kernel, load, store
from .pairs import function_overlaps, number_pairs, primitive_overlaps
from .shells import AnalyticIntegrals, PlacedShell, Shells, place_shells, shell_size
from .three_centre import padded_width, three_centre_integrals

_PRIMITIVE_CUTOFF = 1e-10
_PAIR_CUTOFF = 1e-9
_MODEL_PAIR_CUTOFF = 1e-4
# Psi4 discards the metric's eigenvalues below this share of the largest. A shift does nearly the same
# without a diagonalisation.
_METRIC_CONDITION = 1e-11
_COLUMNS = 384
_MODEL_SHIFT = 3e-3
# Near-dependent functions amplify rounding; pairs that amplify it more than this are stored in two parts.
_ILL_CONDITIONED = 1e3
_TWO_PARTS, _TWO_PARTS_IN_COULOMB = 0.03, 30.0


class FittingPlan:
    """What `Fitting` will store, known before the memory is taken."""

    def __init__(self, atomic_numbers: Ints, shells: Shells, basis: Basis, inverse_overlap_diagonal: Floats):
        self.atomic_numbers, self.shells, self.basis = atomic_numbers, shells, basis
        amplification = np.sqrt(np.outer(inverse_overlap_diagonal, inverse_overlap_diagonal))
        primitives = primitive_overlaps(shells)
        overlaps = function_overlaps(shells, primitives)
        self.significant = primitives > _PRIMITIVE_CUTOFF
        self.rows = number_pairs(overlaps > _PAIR_CUTOFF)
        self.ill_conditioned = bool(amplification.max() > _ILL_CONDITIONED)
        self.in_two_parts = (overlaps * amplification > _TWO_PARTS) & (self.rows >= 0) & self.ill_conditioned
        self.in_coulomb = self.in_two_parts & (overlaps * amplification > _TWO_PARTS_IN_COULOMB)
        leading = number_pairs(self.in_coulomb, start=self.rows.max() + 1)
        trailing = number_pairs(
            self.in_two_parts & ~self.in_coulomb, start=max(self.rows.max(), leading.max()) + 1
        )
        self.remainder_rows = np.maximum(leading, trailing)
        self.in_model = (overlaps * np.sqrt(amplification) > _MODEL_PAIR_CUTOFF) & (self.rows >= 0)
        placed = place_shells(atomic_numbers, basis)
        self.batches = batch_shells(placed, shells.positions)
        self.model_columns = np.flatnonzero(
            _in_model(atomic_numbers, placed)[self.batches.function_of_column]
        )
        # Whole lanes, filled up with the last column, which is zeros.
        self.model_columns = np.pad(
            self.model_columns, (0, -len(self.model_columns) % WIDTH), constant_values=-1
        )
        self.model_columns %= padded_width(len(self.batches.function_of_column))

    def memory_bytes(self, n_occupied: int) -> int:
        """An upper estimate of the peak, for `n_occupied` orbitals of one spin."""
        width, n_basis = padded_width(len(self.batches.function_of_column)), len(self.rows)
        n_rows = int(max(self.rows.max(), self.remainder_rows.max())) + 1
        model = int(self.in_model.sum()) // 2 * len(self.model_columns)
        exchange = (n_basis + 3 * (n_occupied + 8)) * n_occupied * width
        return 4 * (n_rows * width + model + exchange) + 28 * width**2


class Fitting:
    """Exact Coulomb and exchange, and a model of exchange in a few fitting functions."""

    def __init__(self, plan: FittingPlan):
        self._rows, self._remainder_rows = plan.rows, plan.remainder_rows
        self._integrals = three_centre_integrals(
            plan.shells, plan.batches, plan.significant, plan.rows, plan.remainder_rows
        )
        pairs = [np.nonzero(np.tril(kept)) for kept in (plan.rows >= 0, plan.in_coulomb)]
        self._first, self._second = np.concatenate(pairs, axis=1)

        order = plan.batches.function_of_column
        metric = np.eye(self._integrals.shape[1])
        two_centre = AnalyticIntegrals(plan.atomic_numbers, plan.shells.positions, plan.basis).matrix(
            "int2c2e"
        )
        metric[: len(order), : len(order)] = two_centre[order].take(order, axis=1)
        metric[np.diag_indices_from(metric)] += _METRIC_CONDITION * _largest_eigenvalue(metric)
        model_metric = metric[np.ix_(plan.model_columns, plan.model_columns)]
        model_factor = cholesky(model_metric + _MODEL_SHIFT * np.eye(len(model_metric)), lower=True)
        self._factor = cholesky(metric.T, lower=True, overwrite_a=True, check_finite=False)
        self._exchange_factor = self._factor if plan.ill_conditioned else self._factor.astype(np.float32)

        self._model_rows = number_pairs(plan.in_model)
        model = _submatrix(self._integrals, plan.rows[np.tril(plan.in_model)], plan.model_columns)
        self._model = blas.strsm(1.0, model_factor.astype(np.float32), model.T, lower=1, overwrite_b=1).T

    def coulomb(self, density: Floats) -> Floats:
        """J [n_basis, n_basis] of the total density matrix."""
        integrals = self._integrals[: len(self._first)]
        packed = density[self._first, self._second] * np.where(self._first == self._second, 1.0, 2.0)
        projection = blas.dtrsv(self._factor, _sum_rows(integrals, packed), lower=1)
        values = _dot_rows(integrals, blas.dtrsv(self._factor, projection, lower=1, trans=1))
        size = len(density)
        lower = np.bincount(self._first * size + self._second, values, size * size).reshape(size, size)
        matrix: Floats = lower + np.tril(lower, -1).T
        return matrix

    def model_exchange(self, occupied: Floats) -> Floats:
        """Roughly K [n_basis, n_basis] of one spin's orbitals [n_basis, n_occupied]."""
        half = np.empty((*occupied.shape, self._model.shape[1]), np.float32)
        none = np.full_like(self._model_rows, -1)
        _half_transform(
            self._model, self._model_rows, none, 0, np.ascontiguousarray(occupied, np.float32), half
        )
        half = half.reshape(len(occupied), -1)
        return (half @ half.T).astype(np.float64)

    def exchange_times(self, orbitals: Floats, n_occupied: int) -> Floats:
        """K @ orbitals, where the first `n_occupied` of the orbitals [n_basis, n] make K.

        The metric is solved for pairs of these orbitals alone (the occ-RI-K method).
        """
        if n_occupied == 0:
            return np.zeros_like(orbitals)
        (n_basis, n_orbitals), factor = orbitals.shape, self._exchange_factor
        left, right = (
            orbitals.T.astype(factor.dtype),
            np.ascontiguousarray(orbitals[:, :n_occupied], factor.dtype),
        )
        first, second = np.tril_indices(n_orbitals, m=n_occupied)
        fitted, halves = np.empty((len(first), len(factor)), factor.dtype), []
        edges = np.linspace(0, len(factor) // WIDTH, len(factor) // _COLUMNS + 2).astype(int) * WIDTH
        for start, end in pairwise(edges):
            half = np.empty((n_basis, n_occupied, end - start), factor.dtype)
            _half_transform(self._integrals, self._rows, self._remainder_rows, start, right, half)
            half = half.reshape(n_basis, -1)
            fitted[:, start:end] = (left @ half).reshape(n_orbitals, n_occupied, -1)[first, second]
            halves.append(half.astype(np.float32, copy=False))
        solve = blas.get_blas_funcs("trsm", [factor])
        for transposed in (0, 1):
            fitted = solve(1.0, factor, fitted.T, lower=1, trans_a=transposed, overwrite_b=1).T
        pair = np.empty((n_orbitals, n_occupied), np.int64)
        pair[first, second] = np.arange(len(first))
        pair[:n_occupied] = np.where(np.tri(n_occupied, dtype=bool), pair[:n_occupied], pair[:n_occupied].T)
        product = np.zeros_like(orbitals)
        for (start, end), half in zip(pairwise(edges), halves, strict=True):
            product += half @ fitted[:, start:end].astype(np.float32)[pair].reshape(n_orbitals, -1).T
        return product


def _in_model(atomic_numbers: Ints, placed: list[PlacedShell]) -> Ints:
    """[n_fitting]: whether a function is among the valence-like ones that carry most of exchange."""
    chosen = []
    for atom, _, shell in placed:
        element, momentum, exponent = atomic_numbers[atom], shell.angular_momentum, shell.exponents[0]
        if element <= 2:
            keep = exponent < (3.0, 0.9, 0.0)[min(momentum, 2)] * element**2
        elif momentum < 2:
            keep = 0.12 < exponent < (1.5, 0.12 if element <= 10 else 0.2)[momentum] * element**2
        else:
            keep = momentum == 2 and 0.3 < exponent < (1.0 if element <= 20 else 40.0)
        chosen += [keep] * shell_size(momentum)
    return np.array(chosen)


def _largest_eigenvalue(metric: Floats) -> float:
    vector = np.ones(len(metric))
    for _ in range(3):
        vector = metric @ (vector / np.linalg.norm(vector))
    return float(np.linalg.norm(vector))


@kernel
def _half_transform(
    integrals: Floats, rows: Ints, remainder_rows: Ints, start: int, orbitals: Floats, half: Floats
) -> None:
    """Fill `half` [n_basis, n_orbitals, n] with (m i|P) for n columns from `start`, in its precision."""
    width, n_columns = integrals.shape[1], half.shape[2]
    gathered, coefficients = np.empty((len(rows), n_columns), half.dtype), np.empty_like(orbitals)
    for function in range(len(rows)):
        count = 0
        for partner in range(len(rows)):
            row, remainder_row = rows[function, partner], remainder_rows[function, partner]
            if row < 0:
                continue
            for column in range(0, n_columns, WIDTH):
                value = load(integrals, row * width + start + column)
                if remainder_row < 0:
                    store(gathered, count * n_columns + column, value)
                else:
                    remainder = load(integrals, remainder_row * width + start + column)
                    store(gathered, count * n_columns + column, double(value) + double(remainder))
            for orbital in range(orbitals.shape[1]):
                coefficients[count, orbital] = orbitals[partner, orbital]
            count += 1
        np.dot(coefficients[:count].T, gathered[:count], half[function])


@kernel
def _submatrix(integrals: Floats, rows: Ints, columns: Ints) -> Floats:
    chosen = np.empty((len(rows), len(columns)), np.float32)
    for row in range(len(rows)):
        for column in range(len(columns)):
            chosen[row, column] = integrals[rows[row], np.uint64(columns[column])]
    return chosen


@kernel
def _sum_rows(integrals: Floats, weights: Floats) -> Floats:
    """weights @ integrals, summed in float64."""
    width = integrals.shape[1]
    total = np.zeros(width)
    for row in range(len(integrals)):
        for column in range(0, width, WIDTH):
            store(
                total,
                column,
                load(total, column) + weights[row] * double(load(integrals, row * width + column)),
            )
    return total


@kernel
def _dot_rows(integrals: Floats, vector: Floats) -> Floats:
    """integrals @ vector, summed in float64."""
    values = np.empty(len(integrals))
    for row in range(len(integrals)):
        total = 0.0
        for column in range(len(vector)):
            total += integrals[row, column] * vector[column]
        values[row] = total
    return values
