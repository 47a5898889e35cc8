"""A molecule's occupied orbitals, and everything that follows from them."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from ..arrays import Floats, Ints
from ..errors import InputError
from .basis import Basis, Primitives, basis_from_json, basis_to_json
from .cloud import Cloud
from .codec import decode_orbitals, encode_orbitals
from .evaluation import density_at
from .grid import PADDING, SPACING, Field, Grid
from .integrals import overlap_matrix, position_matrices

_COLUMNS = ("atomic_numbers", "positions", "basis", "orbitals")


@dataclass(frozen=True, eq=False, repr=False)
class Wavefunction:
    """Occupied orbitals in a Cartesian Gaussian basis. Everything is in atomic units.

    Attributes:
        atomic_numbers, positions: [n_atoms] and [n_atoms, 3].
        alpha: [n_functions, n_alpha], in the convention of `density.basis`.
        beta: [n_functions, n_beta], or None where the alpha orbitals hold both spins.
    """

    atomic_numbers: Ints
    positions: Floats
    basis: Basis
    alpha: Floats
    beta: Floats | None = None

    def __post_init__(self) -> None:
        _check_atoms(self.atomic_numbers, self.positions)
        n_functions = self._primitives.n_functions
        for spin in (self.alpha, self.beta):
            if spin is not None and (spin.ndim != 2 or len(spin) != n_functions):
                raise InputError(f"orbitals of shape {spin.shape} do not fit {n_functions} basis functions")
            if spin is not None and not np.isfinite(spin).all():
                raise InputError("the orbitals hold NaN or infinity")

    def __repr__(self) -> str:
        n_functions, n_alpha = self.alpha.shape
        n_beta = n_alpha if self.beta is None else self.beta.shape[1]
        return (
            f"<Wavefunction: {len(self.atomic_numbers)} atoms, {n_functions} basis functions, "
            f"{n_alpha} alpha and {n_beta} beta electrons>"
        )

    @classmethod
    def from_row(cls, row: Mapping[str, Any]) -> "Wavefunction":
        """The wavefunction of a `corpus` row. Its orbitals are localised mixtures, not the canonical ones."""
        try:
            if missing := [column for column in _COLUMNS if row.get(column) is None]:
                raise InputError(f"the row has no {missing[0]!r}; wavefunctions are in the config 'corpus'")
            atomic_numbers = np.asarray(row["atomic_numbers"], np.int64)
            positions = np.array(list(row["positions"]), np.float64)
            _check_atoms(atomic_numbers, positions)
            basis = basis_from_json(row["basis"])
            n_functions = Primitives.of(atomic_numbers, positions, basis).n_functions
            return cls(
                atomic_numbers, positions, basis, *decode_orbitals(bytes(row["orbitals"]), n_functions)
            )
        except InputError as error:
            raise InputError(error.cause, record=f"molecule {row['id']}" if "id" in row else None) from error

    def to_row(self) -> dict[str, Any]:
        """The `basis` and `orbitals` columns of a `corpus` row."""
        present = {element: self.basis[element] for element in self.atomic_numbers.tolist()}
        orbitals = encode_orbitals(self.alpha, self.beta, overlap_matrix(self._primitives))
        return {"basis": basis_to_json(present), "orbitals": orbitals}

    def density(self, points: ArrayLike) -> Floats:
        """The electron density [n] at `points` [n, 3], in float64."""
        return density_at(self._primitives, *self._occupied(), np.asarray(points, np.float64))

    def spin_density(self, points: ArrayLike) -> Floats:
        """The alpha minus the beta density [n] at `points` [n, 3], in float64."""
        return density_at(self._primitives, *self._unpaired(), np.asarray(points, np.float64))

    def density_grid(self, spacing: float = SPACING, padding: float = PADDING) -> Field:
        """The electron density on Psi4's cube grid, in float32."""
        grid = Grid.around(self.positions, spacing, padding)
        values = self.density(grid.points()).astype(np.float32).reshape(grid.shape)
        return Field(grid.origin, grid.spacing, grid.shape, values)

    def spin_density_grid(self, spacing: float = SPACING, padding: float = PADDING) -> Field:
        """The alpha minus the beta density on Psi4's cube grid, in float32."""
        grid = Grid.around(self.positions, spacing, padding)
        values = self.spin_density(grid.points()).astype(np.float32).reshape(grid.shape)
        return Field(grid.origin, grid.spacing, grid.shape, values)

    def cloud(self, threshold: float, spacing: float = SPACING, padding: float = PADDING) -> Cloud:
        """The voxels with a density of at least `threshold`, in grid order; the same on every machine."""
        grid = Grid.around(self.positions, spacing, padding)
        points = grid.points()
        return Cloud(points.astype(np.float32), self.density(points).astype(np.float32), grid).above(
            threshold
        )

    def electron_count(self) -> float:
        """tr(DS). A sum over the usual grid misses it by several electrons, because of the nuclear cusps."""
        return float(np.vdot(self._density_matrix(), overlap_matrix(self._primitives)))

    def dipole(self) -> Floats:
        """The dipole [3] about the centre of nuclear charge, where the nuclei's own part is zero."""
        centre = np.average(self.positions, axis=0, weights=self.atomic_numbers)
        centred = Primitives.of(self.atomic_numbers, self.positions - centre, self.basis)
        return -np.tensordot(position_matrices(centred), self._density_matrix())

    @cached_property
    def _primitives(self) -> Primitives:
        return Primitives.of(self.atomic_numbers, self.positions, self.basis)

    def _occupied(self) -> tuple[Floats, Floats]:
        """All orbitals [n_functions, n] and the electrons [n] in each."""
        orbitals = self.alpha if self.beta is None else np.hstack([self.alpha, self.beta])
        return orbitals, np.full(orbitals.shape[1], 2.0 if self.beta is None else 1.0)

    def _unpaired(self) -> tuple[Floats, Floats]:
        """The orbitals [n_functions, n] of the spin density and the sign [n] of each."""
        if self.beta is None:
            return self.alpha[:, :0], np.zeros(0)
        return np.hstack([self.alpha, self.beta]), np.repeat(
            [1.0, -1.0], [self.alpha.shape[1], self.beta.shape[1]]
        )

    def _density_matrix(self) -> Floats:
        orbitals, occupations = self._occupied()
        return (orbitals * occupations) @ orbitals.T


def _check_atoms(atomic_numbers: Ints, positions: Floats) -> None:
    if atomic_numbers.ndim != 1 or not atomic_numbers.size or positions.shape != (len(atomic_numbers), 3):
        raise InputError(f"positions of shape {positions.shape} do not fit {atomic_numbers.size} atoms")
    if not np.isfinite(positions).all():
        raise InputError("the positions hold NaN or infinity")
