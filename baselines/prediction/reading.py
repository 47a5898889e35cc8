"""Users' molecule files and cubes as the rows that a run was trained on."""

import re
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pyarrow as pa
from ase.data import chemical_symbols

from edbench_datasets.columns import list_column
from edbench_datasets.density.cloud import Cloud
from edbench_datasets.density.cube import Cube, read_cube
from edbench_datasets.errors import InputError
from edbench_datasets.molecules.checks import charge_and_multiplicity
from edbench_datasets.molecules.molecule import Molecule
from edbench_datasets.molecules.readers import read_records
from edbench_datasets.molecules.record import Entry
from edbench_datasets.release.derive import arrange
from edbench_datasets.sources.lengths import bond_unit

from ..estimator import Estimator
from ..run import Result

CUBE_SUFFIX = re.compile(r"\.cube?(\.gz)?$", re.IGNORECASE)
_SPACING_TOLERANCE = 0.01


@dataclass(frozen=True)
class Sample:
    """A molecule and, if it came from a cube for a model that reads densities, its cloud."""

    molecule: Molecule
    cloud: Cloud | None = None


@dataclass(frozen=True)
class Reader:
    """`charge` and `multiplicity` are for cubes, which state neither: by default 0 and the lowest."""

    estimator: Estimator
    trained: Result
    charge: int | None = None
    multiplicity: int | None = None

    def samples(self, inputs: Sequence[Path]) -> Iterator[Sample]:
        """The cubes', then those of the molecule files. A folder stands for its cubes, if it has any."""
        found = {path: _cubes_in(path) for path in inputs}
        cubes = list({cube.resolve(): cube for each in found.values() for cube in each}.values())
        others = [path for path, each in found.items() if not each]
        if others and "density" in self.estimator.columns and self.estimator.task.kind != "retrieval":
            raise InputError("this model reads densities, so it takes .cube files", others[0])
        if not cubes and (self.charge, self.multiplicity) != (None, None):
            raise InputError("--charge and --multiplicity are for cubes; molecule files state their own")
        stems = Counter(CUBE_SUFFIX.sub("", path.name) for path in cubes)
        for path in cubes:
            stem = CUBE_SUFFIX.sub("", path.name)
            cube = read_cube(path)
            try:
                yield self._of_cube(cube, stem if stems[stem] == 1 else path.as_posix())
            except InputError as error:
                raise InputError(error.cause, path) from None
        for record in read_records(others) if others else ():
            molecule = record.molecule()
            if cause := self.unknown_elements(molecule):
                raise InputError(cause, record.file, record.where)
            yield Sample(molecule)

    def _of_cube(self, cube: Cube, name: str) -> Sample:
        if bond_unit(cube.atomic_numbers, cube.positions) == "Angstrom":
            raise InputError("its bond lengths are in Angstrom, but its positive voxel counts declare Bohr")
        given = ["" if value is None else str(value) for value in (self.charge, self.multiplicity)]
        state = charge_and_multiplicity(Entry("", "xyz", "", name, *given), cube.atomic_numbers)
        molecule = Molecule(name, cube.atomic_numbers, cube.positions, *state)
        if cause := self.unknown_elements(molecule):
            raise InputError(cause)
        if molecule.charge and self.estimator.assumes_neutral:
            raise InputError(
                "this model reads every density as a neutral molecule's; use the structure track"
            )
        if "density" not in self.estimator.columns:
            return Sample(molecule)
        steps, known = (
            np.linalg.norm(cube.steps, axis=1),
            self.trained.spacings or (self.trained.grid.spacing,),
        )
        if steps.min() < known[0] * (1 - _SPACING_TOLERANCE) or steps.max() > known[-1] * (
            1 + _SPACING_TOLERANCE
        ):
            spacing = " x ".join(f"{step:.3g}" for step in steps)
            trained = " to ".join(dict.fromkeys(f"{each:.3g}" for each in (known[0], known[-1])))
            raise InputError(
                f"its voxels are {spacing} Bohr, and the model learned from a spacing of {trained}"
            )
        origin = self.estimator.origin
        if not len(cloud := cube.cloud(origin.threshold or 0.0)):
            raise InputError(f"no point reaches the density threshold of {origin.threshold}")
        return Sample(molecule, arrange(cloud, origin.spec, origin.num_points))

    def unknown_elements(self, molecule: Molecule) -> str:
        known = self.trained.elements
        unknown = sorted(set(molecule.atomic_numbers.tolist()) - set(known))
        if not unknown or not known or self.estimator.any_element:
            return ""
        new, met = (", ".join(chemical_symbols[number] for number in each) for each in (unknown, known))
        return f"holds {new}, which the model never met; it was trained on {met}"


def rows_of(molecules: Sequence[Molecule], clouds: Sequence[Cloud]) -> pa.Table:
    """Task rows, numbered from 0, because names need not be distinct. `clouds` is empty or one for each."""
    columns = {
        "id": [str(number) for number in range(len(molecules))],
        "atomic_numbers": list_column([each.atomic_numbers for each in molecules], np.int32),
        "positions": list_column([each.positions for each in molecules], np.float64),
        "charge": pa.array([each.charge for each in molecules], pa.int32()),
        "multiplicity": pa.array([each.multiplicity for each in molecules], pa.int32()),
    }
    if clouds:
        columns["points"] = list_column([cloud.points for cloud in clouds], np.float32)
        columns["density"] = list_column([cloud.density for cloud in clouds], np.float32)
    return pa.table(columns)


def _cubes_in(path: Path) -> list[Path]:
    if not path.exists():
        raise InputError("no such file or folder", path)
    files = sorted(path.rglob("[!.]*")) if path.is_dir() else [path]
    return [file for file in files if CUBE_SUFFIX.search(file.name)]
