"""Reading cube files, beside ASE's reader."""

import argparse
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory

from harness import best_seconds, one_core, report, third_party

# isort: split
import numpy as np
from ase.io.cube import read_cube_data

from edbench_datasets.density.cube import read_cube, write_cube
from edbench_datasets.locate import open_release

SAMPLES = (
    "cube/psi4_water_Dt.cube",
    "cube/cp2k_c2h2_valence_density.cube",
    "cube/gaussian_benzene_density.cube",
    "golden/ed5-layout/psi4_grid0.4_cubes/708/Mol1_Dt.cube",
)


def written_cube(folder: Path, spacing: float) -> Path:
    release = open_release("mini")
    first = release.table(release.view("ed5-ec"), "test", ["id"])["id"][0].as_py()
    wavefunction, path = release.wavefunction(first), folder / f"spacing-{spacing}.cube"
    write_cube(path, wavefunction.atomic_numbers, wavefunction.positions, wavefunction.density_grid(spacing))
    return path


def compare(path: Path) -> list[str]:
    values = read_cube(path).values
    np.testing.assert_array_equal(values, read_cube_data(str(path))[0])
    ours, theirs = (best_seconds(partial(read, str(path)), 5) for read in (read_cube, read_cube_data))
    return [path.name, f"{values.size:,}", f"{1e3 * ours:.1f}", f"{1e3 * theirs:.1f}", f"{theirs / ours:.1f}"]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("cubes", nargs="*", type=Path, help="by default, samples of three programs")
    paths = parser.parse_args().cubes or [third_party(name) for name in SAMPLES]
    one_core()
    with TemporaryDirectory() as folder:
        rows = [compare(path) for path in [*paths, written_cube(Path(folder), 0.15)]]
    report(
        "Reading cube files",
        "One core, best of five. Both readers give the same values. The last file is from `edbench cube`.",
        ["file", "voxels", "ours (ms)", "ASE (ms)", "times faster"],
        rows,
    )


if __name__ == "__main__":
    main()
