"""Twenty molecules computed by stock Psi4 1.11, and the comparison of any engine with them."""

import json
from dataclasses import dataclass

import ase.io
import numpy as np

from edbench_builders.labels import corpus_row
from edbench_builders.recipe import Recipe
from edbench_builders.tolerances import beyond_tolerance, density_deviation, label_deviations
from edbench_datasets.density.wavefunction import Wavefunction
from edbench_datasets.molecules.molecule import Molecule
from edbench_datasets.units import ANGSTROM_PER_BOHR

N_GOLDEN = 20


@dataclass(frozen=True)
class Golden:
    molecule: Molecule
    reference: dict

    def deviations(self, row):
        """Of a corpus row from the reference, by group of labels. The density is from the stored orbitals."""
        voxels = np.column_stack(
            np.unravel_index(self.reference["density_voxels"], self.reference["grid_shape"])
        )
        points = np.array(self.reference["grid_origin"]) + Recipe().grid_spacing * voxels
        density = Wavefunction.from_row(row).density(points)
        return {
            **label_deviations(row, self.reference),
            "density": density_deviation(density, np.array(self.reference["density_values"])),
        }

    def assert_matched_by(self, engine, limits):
        result = engine.run(self.molecule, Recipe(), limits)
        row = corpus_row(self.molecule, result, engine.name, seconds=0.0)
        assert not beyond_tolerance(self.deviations(row), engine.name), self.molecule.id


def golden_molecules(data_dir):
    """{id: Golden}, in the file's order."""
    folder = data_dir / "golden"
    references = {entry["id"]: entry for entry in json.loads((folder / "reference.json").read_text())}
    golden = {}
    for atoms in ase.io.read(folder / "molecules.xyz", index=":", format="extxyz"):
        molecule = Molecule(
            atoms.info["id"],
            atoms.numbers,
            atoms.positions / ANGSTROM_PER_BOHR,
            charge=0,
            multiplicity=int(atoms.info["multiplicity"]),
        )
        golden[molecule.id] = Golden(molecule, references[molecule.id])
    return golden
