"""Cartesian Gaussian basis sets, in the one convention that engines and stored orbitals share.

Functions run over atoms in order, then over each element's shells (sorted by angular momentum), then over
Cartesian powers in lexicographic order (xx, xy, xz, yy, yz, zz). Each shell is scaled so that its x^l
function has unit norm; xy then has a self-overlap of 1/3, as in Psi4.
"""

from dataclasses import dataclass


@dataclass(frozen=True)
class Shell:
    """A contracted shell as basis-set libraries list it: the coefficients are of normalised primitives."""

    angular_momentum: int
    exponents: tuple[float, ...]
    coefficients: tuple[float, ...]


Basis = dict[int, tuple[Shell, ...]]
"""The shells of each element, by atomic number."""
