"""Metal complexes for tests: made-up ones, laid out as the authors' are, and a few of the authors' own."""

import tarfile
from dataclasses import replace
from functools import cache

import numpy as np
from ase.data import atomic_numbers, chemical_symbols
from scipy.spatial.transform import Rotation

from edbench_datasets.molecules.molecule import Molecule
from edbench_datasets.units import ANGSTROM_PER_BOHR

ARCHIVE = "tmc/benchmark_tmc-data.tar.gz"
CORNERS = np.array([[1, 1, 1], [1, -1, -1], [-1, 1, -1], [-1, -1, 1]]) / np.sqrt(3)


def made_up(seed, metal="Fe", multiplicity=5):
    """A distorted tetrahedral halide, with the metal second."""
    rng = np.random.default_rng(seed)
    halides = rng.choice([9, 17], 4)
    ligands = CORNERS * np.where(halides == 9, 1.9, 2.25)[:, None] + rng.normal(0, 0.12, (4, 3))
    positions = np.insert(ligands, 1, 0, axis=0).round(6) / ANGSTROM_PER_BOHR
    return Molecule(f"c{seed:03}", np.insert(halides, 1, atomic_numbers[metal]), positions, -2, multiplicity)


def moved(molecule, seed=0):
    """Turned, shifted and renumbered."""
    rng = np.random.default_rng(seed)
    order = rng.permutation(len(molecule.positions))
    positions = Rotation.random(rng=rng).apply(molecule.positions) + rng.normal(0, 5, 3)
    return replace(molecule, atomic_numbers=molecule.atomic_numbers[order], positions=positions[order])


def xyz_text(molecule):
    atoms = zip(molecule.atomic_numbers, molecule.positions * ANGSTROM_PER_BOHR, strict=True)
    lines = [f"{chemical_symbols[number]} {x:.6f} {y:.6f} {z:.6f}" for number, (x, y, z) in atoms]
    comment = f"charge={molecule.charge} multiplicity={molecule.multiplicity}"
    return "\n".join([str(len(lines)), comment, *lines, ""])


def write_gsspin(folder, count=40):
    """A TM-GSspinPlus folder whose labels are smooth functions of the geometry. Row i is in fold i % 10."""
    root = folder / "data" / "TM-GSspinPlus"
    for name in ("0-xyz", "2-cv10-splits"):
        (root / name).mkdir(parents=True)
    lines = ["refcode,total_charge,multiplicity,splitting,HOMO,LUMO,gap,dipole_moment_Debye"]
    for seed in range(count):
        molecule = made_up(seed) if seed % 4 else replace(made_up(seed), charge=-1, multiplicity=6)
        (root / "0-xyz" / f"{molecule.id}.xyz").write_text(xyz_text(molecule))
        reach = np.linalg.norm(molecule.positions, axis=1).sum()
        homo, gap = -reach / 2, 1 + (molecule.atomic_numbers == 9).sum() / 2
        labels = [-3 * reach, homo, homo + gap, gap, np.linalg.norm(molecule.positions.sum(axis=0))]
        lines.append(",".join(map(str, [molecule.id, molecule.charge, molecule.multiplicity, *labels])))
    (root / "TM-GSspinPlus_property.csv").write_text("\n".join(lines) + "\n")
    for fold in range(10):
        rows = "".join(f"{row}\n" for row in range(fold, count, 10))
        (root / "2-cv10-splits" / f"{fold}_test_indices.txt").write_text(rows)
    return root


@cache
def _archive(path):
    with tarfile.open(path) as archive:
        return {each.name: archive.extractfile(each).read().decode() for each in archive if each.isfile()}


def published(data_dir, dataset, count):
    """The first rows of one of the authors' datasets, read without the importer."""
    files, root = _archive(data_dir / ARCHIVE), f"benchmark_tmc/data/{dataset}"
    table = f"{root}/{dataset}_property{'_HOMO_LUMO_gap' if dataset == 'Octa-MK' else ''}.csv"
    molecules = []
    for line in files[table].splitlines()[1 : count + 1]:
        name, charge, multiplicity = line.split(",")[:3]
        atoms = [each.split() for each in files[f"{root}/0-xyz/{name}.xyz"].splitlines()[2:] if each.strip()]
        numbers = np.array([atomic_numbers[atom[0]] for atom in atoms])
        positions = np.array([atom[1:4] for atom in atoms], float) / ANGSTROM_PER_BOHR
        molecules.append(Molecule(name, numbers, positions, int(charge), int(multiplicity)))
    return molecules
