"""What a molecule's own geometry says about its unit of length and its grid."""

import numpy as np
from ase.data import covalent_radii

from ..arrays import Floats, Ints
from ..density.grid import PADDING, SPACING, Grid
from ..errors import InputError
from ..molecules.checks import pair_distances
from ..units import ANGSTROM_PER_BOHR
from .staging import Density

BOHR_PER_UNIT = {"Bohr": 1.0, "Angstrom": 1 / ANGSTROM_PER_BOHR}
# Bonds over the sum of the covalent radii, from a triple bond to a long single one. The units differ by 1.89.
_BOND_RATIOS = (0.75, 1.25)
_PEAK_POINTS = 8


def bond_unit(atomic_numbers: Ints, positions: Floats) -> str | None:
    """The unit in which the typical atom is a bond's length from its nearest neighbour, if there is one."""
    radii = covalent_radii[atomic_numbers] / ANGSTROM_PER_BOHR
    ratios = np.sort((pair_distances(positions) / (radii[:, None] + radii)).min(axis=1))
    typical, (shortest, longest) = ratios[len(ratios) // 2], _BOND_RATIOS
    return next((unit for unit, bohr in BOHR_PER_UNIT.items() if shortest < typical * bohr < longest), None)


def cloud_unit(density: Density, atom_unit: str) -> str:
    """The unit that puts the densest points on the nuclei. If neither does, that of the atoms."""
    cloud, nuclei = density.cloud, density.positions * BOHR_PER_UNIT[atom_unit]
    peaks = cloud.points[np.argsort(cloud.density)[-_PEAK_POINTS:]]
    gaps = {
        unit: np.linalg.norm(peaks[:, None] * bohr - nuclei, axis=-1).min(axis=1).mean()
        for unit, bohr in BOHR_PER_UNIT.items()
    }
    nearest = min(gaps, key=gaps.__getitem__)
    return nearest if gaps[nearest] < 2 * SPACING else atom_unit


def nuclear_repulsion(atomic_numbers: Ints, positions: Floats) -> float:
    """In Hartree, for positions in Bohr."""
    with np.errstate(divide="ignore"):
        return float(atomic_numbers @ (1 / pair_distances(positions)) @ atomic_numbers / 2)


def psi4_grid(positions: Floats, points: Floats) -> Grid | None:
    """Psi4's cube grid around the atoms, if all the points [n, 3] are voxels of it. Lengths are in Bohr."""
    # Rounded positions can tip an axis over to one voxel more or fewer than Psi4 gave it.
    for padding in (PADDING, PADDING - 1e-5, PADDING + 1e-5):
        try:
            grid = Grid.around(positions, SPACING, padding)
        except InputError:
            return None
        steps = (np.array(points.T, order="C") - grid.origin[:, None]) / SPACING
        voxels = np.rint(steps)
        if np.abs(steps - voxels).max() < 1e-3 and voxels.min() >= 0 and all(voxels.max(axis=1) < grid.shape):
            return grid
    return None
