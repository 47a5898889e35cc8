"""How long `load_dataset` takes on the bundled release, the first time and afterwards."""

import os
import subprocess
import sys
from tempfile import TemporaryDirectory

from harness import report

PROGRAM = """
import sys, time
import datasets
from edbench_datasets import load_dataset
start = time.perf_counter()
rows = sum(map(len, load_dataset("edbench", sys.argv[1], revision="mini").values()))
print(rows, time.perf_counter() - start)
"""


def load(config: str, cache: str) -> tuple[int, float]:
    environment = {**os.environ, "EDBENCH_CACHE": cache}
    printed = subprocess.check_output([sys.executable, "-c", PROGRAM, config], env=environment, text=True)
    rows, seconds = printed.split()
    return int(rows), float(seconds)


def main() -> None:
    rows = []
    for config in sys.argv[1:] or ["ed5-ec", "ed5-mer-rotated"]:
        with TemporaryDirectory() as cache:
            (count, first), (_, later) = load(config, cache), load(config, cache)
        rows.append([f"`{config}`", f"{count:,}", f"{first:.1f}", f"{later:.2f}"])
    report(
        "Loading mini",
        "Seconds beyond imports for all three splits, in a new process. The first load derives the clouds "
        "from the orbitals on all cores.",
        ["config", "molecules", "first load", "later loads"],
        rows,
    )


if __name__ == "__main__":
    main()
