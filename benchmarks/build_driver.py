"""How a build scales: two workers against one, and what the driver itself spends on each molecule."""

import argparse
import time
from concurrent.futures import ProcessPoolExecutor
from functools import cache
from itertools import islice
from multiprocessing import get_context
from pathlib import Path
from tempfile import TemporaryDirectory

import harness  # isort: skip
import dask

from edbench_builders.building import compute
from edbench_builders.engines import engine_named
from edbench_builders.engines.base import Limits
from edbench_builders.recipe import Recipe
from edbench_builders.running.calculation import Job
from edbench_builders.running.cluster import Workers, open_cluster
from edbench_builders.workspace import open_workspace
from edbench_datasets.molecules.readers import read_records

HYDROGEN = "[H][H] |(0,0,0;0,0,0.74)|"
CLUSTER_CORES = 416
MAX_HEAVY_ATOMS = 11


class InstantJob(Job):
    """Answers every molecule at once, with a row as large as a drug-like molecule's."""

    def check(self):
        return {}

    def calculate(self, molecule):
        return {**typical_row(), "id": molecule.id}


@cache
def typical_row():
    from edbench_datasets.locate import open_release

    release = open_release("mini")
    rows = next(release.rows(release.view("corpus"), "full")).to_pylist()
    return sorted(rows, key=lambda row: len(row["orbitals"]))[len(rows) // 2]


def timed_compute(lines, job, n_workers, pretended_cores=None):
    """The wall and driver CPU seconds from reading the input to the last commit, and the first rows."""
    with TemporaryDirectory() as name:
        path = Path(name, "molecules.smi")
        with path.open("w") as file:
            file.writelines(lines)
        with (
            open_workspace(Path(name, "out")) as workspace,
            open_cluster(Workers(n_workers), memory_bytes=job.limits.memory_bytes) as cluster,
        ):
            cluster.check(job)
            if pretended_cores:
                cluster.threads = lambda: pretended_cores
            wall, cpu = time.perf_counter(), time.process_time()
            records = read_records(path)
            compute(records, job, cluster, workspace.journal)
            wall, cpu = time.perf_counter() - wall, time.process_time() - cpu
            assert workspace.journal.count() == len(records)
            return wall, cpu, list(islice(workspace.journal.rows(), 200))


def two_workers_against_one(count):
    texts = [record.entry.text for record in read_records(harness.third_party("pcqm/pcqm4mv2-2k.csv"))]
    small = [text for text in texts if text.count(";") + 1 - text.count("[H]") <= MAX_HEAVY_ATOMS][:count]
    job = Job(engine_named("fast"), Recipe(), Limits())
    rows, alone = [], None
    for n_workers in (1, 2):
        wall, _, computed = timed_compute((f"{text}\n" for text in small), job, n_workers)
        alone = alone or wall
        busy = sum(row["seconds"] for row in computed) / (n_workers * wall)
        rows.append([n_workers, f"{wall:.1f}", f"{busy:.0%}", f"{alone / wall:.2f}"])
    harness.report(
        "Build: two workers against one",
        f"The fast engine on the first {len(small)} PCQM4Mv2 molecules of at most {MAX_HEAVY_ATOMS} heavy "
        "atoms, from reading the input to the last commit. Starting the workers and writing the release are "
        "not counted.",
        ["workers", "seconds", "workers' time in DFT", "speed-up"],
        rows,
    )


def driver_cost(count):
    from build_driver import InstantJob  # workers unpickle it by this name

    lines = (f"{HYDROGEN} m{number}\n" for number in range(count))
    job = InstantJob(engine_named("psi4"), Recipe(), Limits())
    # The one worker stands in for a whole cluster, so the scheduler must not ration its tasks.
    with dask.config.set({"distributed.scheduler.worker-saturation": float("inf")}):
        wall, cpu, (row, *_) = timed_compute(lines, job, 1, CLUSTER_CORES)
    return [
        f"{count:,}",
        f"{len(row['orbitals']) / 1e3:.0f}",
        f"{1e3 * cpu / count:.2f}",
        f"{1e3 * wall / count:.2f}",
        f"{harness.memory_mb():.0f}",
    ]


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--molecules", type=int, default=60, choices=range(201), metavar="N", help="for DFT")
    parser.add_argument("--sizes", type=int, nargs="*", default=[10_000, 100_000], help="for the driver")
    options = parser.parse_args()
    if options.sizes:
        # A fresh process for each size, so that each has its own peak of memory.
        with ProcessPoolExecutor(1, get_context("spawn"), max_tasks_per_child=1) as fresh:
            rows = list(fresh.map(driver_cost, options.sizes))
        harness.report(
            "Build: the driver's own cost",
            "One worker answers every molecule at once with the same stored row. The driver reads, submits "
            f"and commits each, with as many in flight as for {CLUSTER_CORES} cores. Its process also holds "
            "the Dask scheduler, whose time and memory are counted.",
            ["molecules", "orbitals, kB each", "driver CPU, ms each", "wall, ms each", "peak memory, MB"],
            rows,
        )
    if options.molecules:
        two_workers_against_one(options.molecules)


if __name__ == "__main__":
    main()
