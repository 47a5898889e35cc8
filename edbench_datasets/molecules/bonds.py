"""Bonds perceived from a geometry. Positions are [n_atoms, 3], in Angstrom."""

import numpy as np
from ase.data import covalent_radii
from rdkit import Chem
from rdkit.Chem import rdDetermineBonds

from ..arrays import Bools, Floats, Ints
from .checks import pair_distances
from .graphs import canonical_smiles, quiet_rdkit


def bonded(atomic_numbers: Ints, angstroms: Floats) -> Bools:
    """[n_atoms, n_atoms]: which pairs are close enough to share a bond."""
    radii = covalent_radii[atomic_numbers]
    close: Bools = pair_distances(angstroms) < 1.25 * (radii[:, None] + radii)
    return close


def connectivity(atomic_numbers: Ints, angstroms: Floats) -> Chem.Mol:
    """An unsanitised graph of all atoms, with single bonds only. It cannot fail."""
    graph = Chem.RWMol()
    for number in atomic_numbers.tolist():
        atom = Chem.Atom(number)
        atom.SetNoImplicit(True)
        graph.AddAtom(atom)
    for first, second in np.argwhere(np.triu(bonded(atomic_numbers, angstroms))).tolist():
        graph.AddBond(first, second, Chem.BondType.SINGLE)
    conformer = Chem.Conformer(len(angstroms))
    conformer.SetPositions(np.ascontiguousarray(angstroms, dtype=float))
    graph.AddConformer(conformer)
    graph.UpdatePropertyCache(strict=False)
    return graph.GetMol()


def perceive_smiles(atomic_numbers: Ints, angstroms: Floats, charge: int) -> str | None:
    """The Lewis structure with the fewest radicals and formal charges that RDKit finds, if it finds any."""
    skeleton = connectivity(atomic_numbers, angstroms)
    # RDKit places double bonds well in closed shells only, so a doublet is solved as its anion and its cation.
    extra_charges = (-1, 1) if (atomic_numbers.sum() - charge) % 2 else (0,)
    with quiet_rdkit():
        attempts = [_lewis_structure(skeleton, charge, extra, as_charges=True) for extra in extra_charges]
        if not any(graph and _oddness(graph) <= abs(charge) for graph in attempts):
            attempts.append(_lewis_structure(skeleton, charge, 0, as_charges=False))
        found = [graph for graph in attempts if graph]
        return canonical_smiles(min(found, key=_oddness)) if found else None


def _lewis_structure(skeleton: Chem.Mol, charge: int, extra_charge: int, as_charges: bool) -> Chem.Mol | None:
    graph = Chem.Mol(skeleton)
    try:
        if graph.GetNumAtoms() == 1:
            graph.GetAtomWithIdx(0).SetFormalCharge(charge)
        else:
            rdDetermineBonds.DetermineBondOrders(graph, charge + extra_charge, as_charges, maxIterations=2000)
            if extra_charge:
                _take_back(graph, extra_charge)
        for atom in graph.GetAtoms():
            atom.SetNoImplicit(True)
        Chem.SanitizeMol(graph)
    except (ValueError, RuntimeError, IndexError):
        return None
    return graph if Chem.GetFormalCharge(graph) == charge else None


def _take_back(graph: Chem.Mol, extra_charge: int) -> None:
    """Make a radical of an atom with that charge, sparing the likes of nitro groups."""
    Chem.Kekulize(graph, clearAromaticFlags=True)
    carriers = [atom for atom in graph.GetAtoms() if atom.GetFormalCharge() == extra_charge]
    if carriers:
        lone = min(carriers, key=lambda atom: any(other.GetFormalCharge() for other in atom.GetNeighbors()))
        lone.SetFormalCharge(0)


def _oddness(graph: Chem.Mol) -> float:
    return float(
        sum(abs(atom.GetFormalCharge()) + 1.5 * atom.GetNumRadicalElectrons() for atom in graph.GetAtoms())
    )
