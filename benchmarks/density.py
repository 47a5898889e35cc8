"""Densities from stored orbitals: the speed of a grid beside PySCF, and a row's size beside its cube's."""

import argparse
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from harness import best_seconds, one_core, report

# isort: split
import numpy as np
import pyarrow as pa
from pyscf import gto

from edbench_datasets import Wavefunction
from edbench_datasets.arrays import Floats
from edbench_datasets.density.cube import write_cube
from edbench_datasets.locate import open_release
from edbench_datasets.release import derive
from edbench_datasets.release.manifest import GridRule
from edbench_datasets.release.schema import CORPUS, CORPUS_SCHEMA, CORPUS_SPLIT
from edbench_datasets.release.shards import regroup, write_shard
from edbench_datasets.tasks.catalogue import ED5_TASKS


def in_pyscf(wavefunction: Wavefunction) -> tuple[gto.Mole, Floats]:
    """The molecule, and orbitals [n_functions, n] whose squares sum to its density."""
    basis = {
        gto.elements.ELEMENTS[element]: [
            [shell.angular_momentum, *zip(shell.exponents, shell.coefficients, strict=True)]
            for shell in shells
        ]
        for element, shells in wavefunction.basis.items()
    }
    atoms = list(zip(wavefunction.atomic_numbers.tolist(), wavefunction.positions, strict=True))
    mole = gto.M(atom=atoms, basis=basis, unit="Bohr", cart=True, spin=None, verbose=0)
    # Our shells are scaled so that their first function has unit norm.
    starts = mole.ao_loc_nr()
    norms = np.repeat(np.sqrt(mole.intor("int1e_ovlp").diagonal()[starts[:-1]]), np.diff(starts))
    alpha, beta = wavefunction.alpha, wavefunction.beta
    return mole, (np.sqrt(2) * alpha if beta is None else np.hstack([alpha, beta])) / norms[:, None]


def time_grid(row: dict[str, Any]) -> tuple[int, int, float, float, float]:
    """Atoms, voxels, our seconds, PySCF's, and the normalised error."""
    wavefunction = Wavefunction.from_row(row)
    field, (mole, orbitals) = wavefunction.density_grid(), in_pyscf(wavefunction)
    points, exact = field.points(), np.empty(field.n_voxels)

    def with_pyscf() -> None:
        # Blocks that fit the cache are faster than one call.
        for start in range(0, len(points), 2000):
            amplitudes = mole.eval_gto("GTOval", points[start : start + 2000]) @ orbitals
            exact[start : start + 2000] = np.einsum("pi,pi->p", amplitudes, amplitudes)

    ours, theirs = best_seconds(wavefunction.density_grid, 5), best_seconds(with_pyscf, 2)
    error = np.abs(field.values.ravel() - exact).sum() / exact.sum()
    return len(row["atomic_numbers"]), field.n_voxels, ours, theirs, float(error)


def grid_speed(corpus: pa.Table, n_molecules: int) -> None:
    by_size = np.argsort([len(numbers) for numbers in corpus["atomic_numbers"]], kind="stable")
    chosen = by_size[((np.arange(n_molecules) + 0.5) * len(corpus) / n_molecules).astype(int)]
    timed = np.array([time_grid(row) for row in corpus.take(chosen).to_pylist()])
    thirds = zip(("smallest", "middle", "largest"), np.array_split(timed, 3), strict=True)
    groups = {f"{name} third": part for name, part in thirds} | {"all": timed}
    rows = []
    for name, group in groups.items():
        atoms, voxels, ours, theirs, error = group.mean(axis=0)
        times = f"{1e3 * ours:.1f}", f"{1e3 * theirs:.0f}", f"{theirs / ours:.1f}"
        rows.append([name, f"{atoms:.0f}", f"{voxels:,.0f}", *times, f"{error:.0e}"])
    report(
        "A density grid from orbitals",
        f"Means over {n_molecules} molecules of `mini`, spread evenly over its sizes, on one core at a "
        "spacing of 0.4 Bohr. PySCF is `eval_gto` and a product with the occupied orbitals, in float64 "
        "blocks of 2,000 points; our grid is float32.",
        ["molecules", "atoms", "voxels", "ours (ms)", "PySCF (ms)", "times faster", "normalised error"],
        rows,
    )


def row_size(samples: dict[str, pa.Table], folder: Path) -> None:
    rows = []
    for name, sample in samples.items():
        write_shard(folder / "shard.parquet", CORPUS_SCHEMA, regroup([sample]))
        stored, cubes = (folder / "shard.parquet").stat().st_size / len(sample), []
        for wavefunction in map(Wavefunction.from_row, sample.to_pylist()):
            atoms = wavefunction.atomic_numbers, wavefunction.positions
            write_cube(folder / "a.cube", *atoms, wavefunction.density_grid())
            cubes.append((folder / "a.cube").stat().st_size)
        cube = np.mean(cubes)
        rows.append([name, len(sample), f"{stored / 1e3:.1f}", f"{cube / 1e3:,.0f}", f"{cube / stored:.0f}"])
    report(
        "The size of a corpus row",
        "Random molecules of `mini`: whole rows in a Parquet shard, beside their density cubes in Psi4's "
        "layout at a spacing of 0.4 Bohr.",
        ["shell", "molecules", "row (kB)", "cube (kB)", "times smaller"],
        rows,
    )


def deriving(sample: pa.Table) -> None:
    rows = []
    for config in ("ed5-ec", "ed5-edp", "ed5-mer-rotated"):

        def derive_rows(config: str = config) -> None:
            list(derive.rows_from_corpus([sample], ED5_TASKS[config], GridRule(), None, 0.05))

        seconds = best_seconds(derive_rows, 1) / len(sample)
        rows.append([f"`{config}`", f"{1e3 * seconds:.1f}", f"{2000 * seconds:.0f}"])
    report(
        "Task rows from orbitals",
        f"{len(sample)} random molecules of `mini` on one core: decoding, the cloud at 0.05, and its order.",
        ["config", "ms a molecule", "core-seconds for 2,000"],
        rows,
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--grids", type=int, default=21, help="molecules to time beside PySCF, at least 3")
    parser.add_argument("--rows", type=int, default=128, help="molecules to weigh and to derive")
    options = parser.parse_args()
    one_core()
    release = open_release("mini")
    corpus = pa.concat_tables(release.rows(release.view(CORPUS), CORPUS_SPLIT))
    shuffled = corpus.take(np.random.default_rng(0).permutation(len(corpus)))
    closed = shuffled["multiplicity"].to_numpy() == 1
    grid_speed(corpus, options.grids)
    with TemporaryDirectory() as folder:
        shells = {"closed": shuffled.filter(closed), "open": shuffled.filter(~closed)}
        row_size({name: rows[: options.rows] for name, rows in shells.items()}, Path(folder))
    deriving(shuffled[: options.rows])


if __name__ == "__main__":
    main()
