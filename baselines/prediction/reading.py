"""Users' molecule files and cubes, as far as a run can judge them."""

import re
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

from edbench_datasets.arrays import Floats, Ints
from edbench_datasets.density.cloud import Cloud
from edbench_datasets.density.cube import Cube, read_cube
from edbench_datasets.errors import InputError
from edbench_datasets.molecules.checks import charge_and_multiplicity, check_geometry, check_size
from edbench_datasets.molecules.molecule import Molecule
from edbench_datasets.molecules.readers import read_records
from edbench_datasets.molecules.record import Entry
from edbench_datasets.sources.lengths import bond_unit
from edbench_datasets.units import ANGSTROM_PER_BOHR

from .scope import Scope

CUBE_SUFFIX = re.compile(r"\.cube?(\.gz)?$", re.IGNORECASE)


@dataclass(frozen=True)
class Sample:
    """A molecule and, if it came from a cube for a model that reads densities, its cloud."""

    molecule: Molecule
    cloud: Cloud | None = None


@dataclass(frozen=True)
class Reader:
    """`charge` and `multiplicity` are for cubes, which state neither: by default 0 and the lowest."""

    scope: Scope
    charge: int | None = None
    multiplicity: int | None = None

    def samples(self, inputs: Sequence[Path], out: Path | None = None) -> Iterator[Sample]:
        """The cubes', then those of the molecule files.

        A folder stands for its cubes, if it has any outside `out`. Those there are earlier predictions, and
        have lost their molecules' charges.
        """
        estimator = self.scope.estimator
        found = {path: _cubes_in(path, out) for path in inputs}
        cubes = list({cube.resolve(): cube for each in found.values() for cube in each}.values())
        others = [path for path, each in found.items() if not each]
        if others and "density" in estimator.columns and estimator.task.kind != "retrieval":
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
        for record in read_records(others, max_atoms=self.scope.max_atoms, exclude=out) if others else ():
            molecule = record.molecule()
            try:
                self.scope.check(molecule)
            except InputError as error:
                raise InputError(error.cause, record.file, record.where) from None
            yield Sample(molecule)

    def checked(self, name: str, numbers: Ints, positions: Floats) -> Molecule:
        """Atoms that no reader of molecule files has looked at, in this charge and multiplicity."""
        check_size(len(numbers), self.scope.max_atoms)
        check_geometry(numbers, positions * ANGSTROM_PER_BOHR)
        if bond_unit(numbers, positions) == "Angstrom":
            raise InputError("its bond lengths are in Angstrom, where Bohr are expected")
        given = ["" if value is None else str(value) for value in (self.charge, self.multiplicity)]
        state = charge_and_multiplicity(Entry("", "xyz", "", name, *given), numbers)
        self.scope.check(molecule := Molecule(name, numbers, positions, *state))
        return molecule

    def _of_cube(self, cube: Cube, name: str) -> Sample:
        molecule = self.checked(name, cube.atomic_numbers, cube.positions)
        return Sample(molecule, self.scope.cloud(cube) if "density" in self.scope.estimator.columns else None)


def _cubes_in(path: Path, out: Path | None) -> list[Path]:
    if not path.exists():
        raise InputError("no such file or folder", path)
    if not path.is_dir():
        return [path] if CUBE_SUFFIX.search(path.name) else []
    cubes = (file for file in sorted(path.rglob("[!.]*")) if CUBE_SUFFIX.search(file.name))
    return [file for file in cubes if not (out and out.resolve() in (file.resolve(), file.resolve().parent))]
