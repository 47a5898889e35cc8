"""Corpus files with real molecules and made-up labels, for testing the choice of tasks without DFT."""

import zlib

import numpy as np
import pyarrow.parquet as pq
from rdkit import Chem

from edbench_datasets.release.schema import corpus_table
from edbench_datasets.tasks.catalogue import DIPOLE_LABELS, ENERGY_LABELS, LEVEL_LABELS

LABELS = ENERGY_LABELS + LEVEL_LABELS + DIPOLE_LABELS


def made_up_row(id, smiles, **changes):
    """A row whose positions and labels are random, but the same for the same id."""
    rng = np.random.default_rng(zlib.crc32(id.encode()))
    atoms = list(Chem.AddHs(Chem.MolFromSmiles(smiles)).GetAtoms())
    return {
        "id": id,
        "smiles": smiles,
        "atomic_numbers": [atom.GetAtomicNum() for atom in atoms],
        "positions": rng.normal(0, 3, (len(atoms), 3)),
        "charge": 0,
        "multiplicity": 1 + sum(atom.GetNumRadicalElectrons() for atom in atoms),
        **dict(zip(LABELS, rng.normal(size=len(LABELS)), strict=True)),
        **changes,
    }


def write_corpus(folder, rows, n_files=1):
    """The files lack the orbitals column, so that any attempt to read it fails."""
    folder.mkdir(parents=True, exist_ok=True)
    paths = [folder / f"{number}.parquet" for number in range(n_files)]
    for number, path in enumerate(paths):
        pq.write_table(corpus_table(rows[number::n_files]).drop_columns("orbitals"), path)
    return paths
