"""Time and peak memory of `edbench import ed5`, beside the authors' preparation of a pickle.

The sources repeat a few molecules of `mini` under new ids. They take 100 kB of temporary disk a molecule.
"""

import argparse
import copy
import os
import pickle
import shutil
import subprocess
import sys
import time
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from harness import best_seconds, one_core, report

# isort: split
import numpy as np
import pyarrow as pa

from edbench_datasets import Wavefunction
from edbench_datasets.arrays import Floats
from edbench_datasets.density.cube import write_cube
from edbench_datasets.locate import open_release
from edbench_datasets.release.reader import Release
from edbench_datasets.release.schema import CORPUS, CORPUS_SPLIT
from edbench_datasets.tasks.catalogue import ENERGY_LABELS

N_DISTINCT = 20
MEASURED_IMPORT = """
import atexit, harness
from edbench_datasets.cli import main
atexit.register(lambda: print(harness.memory_mb()))
main()
"""


def distinct_molecules(folder: Path) -> list[dict[str, Any]]:
    """Molecules of the published size, about 15 heavy atoms, each as a cube, a record and labels."""
    release = open_release("mini")
    corpus = pa.concat_tables(release.rows(release.view(CORPUS), CORPUS_SPLIT))
    sizes = [sum(number > 1 for number in numbers) for numbers in corpus["atomic_numbers"].to_pylist()]
    nearest = np.argsort(np.abs(np.array(sizes) - 15), kind="stable")[:N_DISTINCT]
    molecules = []
    for number, row in enumerate(corpus.take(nearest).to_pylist()):
        wavefunction, cube = Wavefunction.from_row(row), folder / f"{number}.cube"
        numbers, positions = wavefunction.atomic_numbers, wavefunction.positions
        write_cube(cube, numbers, positions, wavefunction.density_grid())
        cloud = wavefunction.cloud(0.05)
        record = {
            "mol": {"x": numbers, "coords": positions.astype(np.float32)},
            "electronic_density": {"coords": cloud.points, "density": cloud.density},
        }
        label = " ".join(str(row[name]) for name in ENERGY_LABELS)
        molecules.append({"cube": cube, "record": record, "label": label})
    return molecules


def write_source(task: Path, molecules: list[dict[str, Any]], size: int, form: str) -> int:
    """Write one task's folder; return the bytes of its densities."""
    listed = {str(index): molecules[index % len(molecules)] for index in range(size)}
    splits = ["train"] * 8 + ["valid", "test"]
    lines = [f"{index},{splits[int(index) % 10]},{each['label']}\n" for index, each in listed.items()]
    (task / "raw").mkdir(parents=True)
    (task / "raw" / f"{task.name}.csv").write_text("".join(["index,scaffold_split,label\n", *lines]))
    if form == "pickle":
        (task / "processed").mkdir()
        with (task / "processed" / "mol_EDthresh0.05_data.pkl").open("wb") as file:
            pickle.dump({index: copy.deepcopy(each["record"]) for index, each in listed.items()}, file)
            return file.tell()
    for index, each in listed.items():
        (folder := task / "raw" / "psi4_grid0.4_cubes" / index).mkdir(parents=True)
        os.link(each["cube"], folder / "Mol1_Dt.cube")
    return sum(each["cube"].stat().st_size for each in listed.values())


def timed_import(task: Path, out: Path, size: int) -> tuple[float, float]:
    """The whole command's seconds and peak megabytes."""
    command = [sys.executable, "-c", MEASURED_IMPORT, "import", "ed5", task, "--out", out, "--workers", "1"]
    start = time.perf_counter()
    done = subprocess.run(command, cwd=Path(__file__).parent, check=True, stdout=subprocess.PIPE, text=True)
    seconds = time.perf_counter() - start
    assert sum(split.rows for split in Release(out).entry("ed5-ec").splits.values()) == size
    return seconds, float(done.stdout.split()[-1])


def numpy_sample(points: Floats, n: int = 2048) -> Floats:
    """Farthest-point sampling as the authors prepare their data: one pass over all points for each."""
    nearest, chosen = np.full(len(points), np.inf), [0]
    for _ in range(n - 1):
        nearest = np.minimum(nearest, ((points - points[chosen[-1]]) ** 2).sum(axis=1))
        chosen.append(int(nearest.argmax()))
    return points[chosen]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--sizes", type=int, nargs="+", default=[500, 5000])
    parser.add_argument("--forms", nargs="+", choices=["pickle", "cubes"], default=["pickle", "cubes"])
    options = parser.parse_args()
    one_core()
    rows = []
    with TemporaryDirectory() as scratch:
        molecules = distinct_molecules(Path(scratch))
        clouds = [each["record"]["electronic_density"]["coords"] for each in molecules]
        theirs = best_seconds(lambda: list(map(numpy_sample, clouds)), 1) / len(clouds)
        task, out = Path(scratch, "ed_energy_5w"), Path(scratch, "out")
        for form in options.forms:
            for size in options.sizes:
                n_bytes = write_source(task, molecules, size, form)
                seconds, peak = timed_import(task, out, size)
                ratio = f"{theirs * size / seconds:.1f}" if form == "pickle" else ""
                cost = f"{seconds:.1f}", f"{1e3 * seconds / size:.1f}", f"{peak:.0f}"
                rows.append([form, f"{size:,}", f"{n_bytes / 1e6:,.0f}", *cost, ratio])
                for folder in (task, out):
                    shutil.rmtree(folder)
    report(
        "Importing the published data",
        f"The whole of `edbench import ed5 --workers 1` on one core, start-up and Parquet included, for "
        f"clouds of {np.mean(list(map(len, clouds))):,.0f} points on average, read from the page cache. "
        f"The authors' preparation is NumPy farthest-point sampling alone: {1e3 * theirs:.0f} ms a molecule "
        "in this run.",
        ["source", "molecules", "input (MB)", "seconds", "ms a molecule", "peak (MB)", "times the authors'"],
        rows,
    )


if __name__ == "__main__":
    main()
