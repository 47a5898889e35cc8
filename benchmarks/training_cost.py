"""The table `efficiency` of `edbench reproduce`, from fresh runs on one core."""

from tempfile import TemporaryDirectory

from harness import FIGURES, SAVING, one_core

# isort: split
from edbench_datasets.cli import main as edbench

if __name__ == "__main__":
    one_core()
    with TemporaryDirectory() as folder:
        page = ["--docs", str(FIGURES)] if SAVING else []
        edbench(["reproduce", "efficiency", "--release", "mini", "--seeds", "1", "--out", folder, *page])
