"""Seeded force-field geometries, for records that bring none. Lengths are in Angstrom, as in RDKit."""

from collections.abc import Iterable

import numpy as np
from rdkit import Chem
from rdkit.Chem import rdDistGeom, rdForceFieldHelpers

from ..errors import InputError

SEED = 20250
FRAGMENT_GAP = 3.0
EMBEDDING_SECONDS = 60


def embed(graph: Chem.Mol) -> None:
    """Give a molecule with explicit hydrogens one relaxed ETKDG conformer, in place of any that it has."""
    positions = np.zeros((graph.GetNumAtoms(), 3))
    members: list[tuple[int, ...]] = []
    edge = None
    # RDKit would put the ions of a salt on top of each other.
    for fragment, atoms in zip(
        Chem.GetMolFrags(graph, True, fragsMolAtomMapping=members), members, strict=True
    ):
        placed = _embed_fragment(fragment)
        if edge is not None:
            placed += edge + np.array([FRAGMENT_GAP, 0, 0]) - placed[placed[:, 0].argmin()]
        positions[list(atoms)] = placed
        edge = placed[placed[:, 0].argmax()]
    conformer = Chem.Conformer(len(positions))
    conformer.SetPositions(positions)
    graph.RemoveAllConformers()
    graph.AddConformer(conformer)
    relax(graph)


def relax(graph: Chem.Mol, fixed: Iterable[int] = ()) -> bool:
    """Minimise with MMFF94, or else UFF, holding the atoms `fixed`. False if neither covers the molecule."""
    if graph.GetNumAtoms() == 1:
        return True
    typed = Chem.Mol(graph)  # MMFF rewrites aromaticity
    if properties := rdForceFieldHelpers.MMFFGetMoleculeProperties(typed):
        field = rdForceFieldHelpers.MMFFGetMoleculeForceField(
            typed, properties, ignoreInterfragInteractions=False
        )
    elif rdForceFieldHelpers.UFFHasAllMoleculeParams(typed := Chem.Mol(graph)):
        field = rdForceFieldHelpers.UFFGetMoleculeForceField(typed, ignoreInterfragInteractions=False)
    else:
        return False
    for atom in fixed:
        field.AddFixedPoint(atom)
    field.Minimize(maxIts=2000)
    graph.GetConformer().SetPositions(typed.GetConformer().GetPositions())
    return True


def _embed_fragment(fragment: Chem.Mol) -> np.ndarray:
    parameters = rdDistGeom.ETKDGv3()
    parameters.randomSeed = SEED
    parameters.maxIterations = 50
    parameters.timeout = EMBEDDING_SECONDS
    for parameters.useRandomCoords in (False, True):
        if rdDistGeom.EmbedMolecule(fragment, parameters) >= 0:
            return np.array(fragment.GetConformer().GetPositions())
    raise InputError("RDKit finds no 3D geometry for these bonds and stereocentres; give coordinates")
