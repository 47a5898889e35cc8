"""Sources laid out as the EDBench authors describe theirs, from made-up molecules or from real cubes."""

import csv
import pickle
from dataclasses import dataclass
from functools import cache

import numpy as np
from ase.build import molecule
from ase.io.cube import read_cube_data

from edbench_datasets.density.cube import write_cube
from edbench_datasets.density.grid import Grid
from edbench_datasets.density.promolecule import promolecule_density
from edbench_datasets.units import ANGSTROM_PER_BOHR

FOLDERS = {
    "ed5-ec": "ed_energy_5w",
    "ed5-oe": "ed_homo_lumo_5w",
    "ed5-mm": "ed_multipole_moments_5w",
    "ed5-ocs": "ed_open_shell_5w",
    "ed5-mer": "ed_retrieval_5w",
    "ed5-edp": "ed_prediction_5w",
}
CUBES = "raw/psi4_grid0.4_cubes"
PICKLE = "processed/mol_EDthresh0.05_data.pkl"
SCAFFOLD = ["train", "train", "valid", "valid", "test", "test"]
RANDOM = ["test", "valid", "train", "train", "train", "test"]
_MADE_UP = {"10": "H2O", "7": "NH3", "300": "CH3", "41": "HCN", "5": "CH2_s3B1d", "62": "H2CO"}

_LOG = """
  ==> Geometry <==
  Charge       = 0
  Multiplicity = {multiplicity}
    Orbital Energies [Eh]
    Doubly Occupied:
       1A {levels[0]:.6f}  2A {levels[1]:.6f}  3A {levels[2]:.6f}
    Virtual:
       4A {levels[3]:.6f}  5A {levels[4]:.6f}  6A {levels[5]:.6f}  7A {levels[6]:.6f}
  @DF-RKS Final Energy:  {energies[0]:.10f}
    Nuclear Repulsion Energy =  {energies[1]:.10f}
    One-Electron Energy =  {energies[2]:.10f}
    Two-Electron Energy =  {energies[3]:.10f}
    DFT Exchange-Correlation Energy =  {energies[4]:.10f}
    Total Energy =  {energies[5]:.10f}
  Dipole Moment: [e a0]
     X: {dipole[0]:.4f}  Y: {dipole[1]:.4f}  Z: {dipole[2]:.4f}  Total: {dipole[3]:.4f}
"""


@dataclass(frozen=True)
class Entry:
    """What the tables say of one molecule."""

    id: str
    multiplicity: int
    energies: list
    levels: list
    dipole: list


@cache
def made_up():
    """(entry, atomic numbers, positions, field) of six small molecules with free-atom densities."""
    rng, found = np.random.default_rng(0), []
    for index, name in _MADE_UP.items():
        atoms = molecule(name)
        positions = (atoms.positions / ANGSTROM_PER_BOHR + rng.normal(0, 0.02, (len(atoms), 3)) + 3).round(6)
        grid = Grid.around(positions)
        field = grid.filled(promolecule_density(atoms.numbers, positions, grid.points()).reshape(grid.shape))
        first, second = np.triu_indices(len(atoms), 1)
        distances = np.linalg.norm(positions[first] - positions[second], axis=1)
        energies = rng.normal(0, 100, 6)
        energies[1] = (atoms.numbers[first] * atoms.numbers[second] / distances).sum()
        multiplicity = 1 + round(atoms.get_initial_magnetic_moments().sum())
        labels = energies, np.sort(rng.normal(0, 0.3, 7)), rng.normal(size=4)
        entry = Entry(index, multiplicity, *(each.tolist() for each in labels))
        found.append((entry, atoms.numbers, positions, field))
    return found


def entries():
    return [entry for entry, *_ in made_up()]


def write_cubes(folder):
    """One folder for each made-up molecule, with its cube and its log."""
    for entry, *cube in made_up():
        write_cube(folder / entry.id / "Mol1_Dt.cube", *cube)
        (folder / entry.id / f"{entry.id}_Psi4.out").write_text(_LOG.format(**vars(entry)))
    return folder


def table_rows(config, listed):
    rows = []
    for entry, scaffold, random in zip(listed, SCAFFOLD, RANDOM, strict=True):
        row = {"index": entry.id, "smiles": f"C{entry.id}", "canonical_smiles": "C", "mol_cluster": 3}
        answers = {
            "ed5-ec": entry.energies,
            "ed5-oe": entry.levels,
            "ed5-mm": entry.dipole,
            "ed5-ocs": [int(entry.multiplicity > 1)],
            "ed5-mer": [other.id for other in listed if other is not entry],
        }
        if config in answers:
            row["negative_index" if config == "ed5-mer" else "label"] = " ".join(map(str, answers[config]))
        rows.append(row | {"scaffold_split": scaffold, "random_split": random})
    return rows


def write_table(root, config, rows):
    path = root / FOLDERS[config] / "raw" / f"{FOLDERS[config]}.csv"
    path.parent.mkdir(parents=True, exist_ok=True)
    with path.open("w", newline="") as file:
        writer = csv.DictWriter(file, list(rows[0]))
        writer.writeheader()
        writer.writerows(rows)
    return path


def records_of(cubes, threshold=0.05):
    """The processed form of a folder of molecules' folders, made with ASE's reader."""
    records = {}
    for path in sorted(cubes.glob("*/Mol1_Dt.cube")):
        values, atoms = read_cube_data(str(path))
        lines = path.read_text().split("\n", 6 + len(atoms))
        origin = np.array(lines[2].split()[1:4], float)
        positions = np.array([line.split()[2:] for line in lines[6:-1]], float)
        kept = values >= threshold
        records[path.parent.name] = {
            "mol": {"x": atoms.numbers.astype(np.int64), "coords": positions.astype(np.float32)},
            "electronic_density": {
                "coords": (origin + 0.4 * np.argwhere(kept)).astype(np.float32),
                "density": values[kept].astype(np.float32),
            },
        }
    return records


def raw_source(root, config, cubes, rows=None):
    write_table(root, config, rows or table_rows(config, entries()))
    (root / FOLDERS[config] / CUBES).symlink_to(cubes)
    return root


def processed_source(root, config, records, rows=None):
    write_table(root, config, rows or table_rows(config, entries()))
    path = root / FOLDERS[config] / PICKLE
    path.parent.mkdir()
    path.write_bytes(pickle.dumps(records))
    return root


def rows_of(release, config, **view):
    """{id: row}, with the row's split under `split`."""
    view = release.view(config, **view)
    return {
        row["id"]: row | {"split": split}
        for split in release.splits(view)
        for table in release.rows(view, split)
        for row in table.to_pylist()
    }
