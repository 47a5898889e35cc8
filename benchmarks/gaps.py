"""Our HOMO-LUMO gaps against PCQM4Mv2's own, which were computed with another program and basis."""

import argparse
import csv
from pathlib import Path

from harness import ROOT, report, third_party

# isort: split
import numpy as np

from edbench_datasets.cli import main as edbench
from edbench_datasets.locate import open_release
from edbench_datasets.molecules.readers import read_records
from edbench_datasets.units import EV_PER_HARTREE

SOURCE = third_party("pcqm/pcqm4mv2-2k.csv")
COUNT = 100


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--out", type=Path, default=ROOT / "build" / "pcqm", help="the build to resume")
    folder = parser.parse_args().out
    try:
        edbench(["build", str(SOURCE), "--limit", str(COUNT), "--engine", "fast", "--out", str(folder)])
    except SystemExit as ended:
        if ended.code:
            raise
    with SOURCE.open(newline="") as file:
        pairs = zip(read_records(SOURCE, limit=COUNT), csv.DictReader(file), strict=False)
        published = {record.id: float(line["homo"]) for record, line in pairs}
    release = open_release(folder)
    corpus = release.table(release.view("corpus"), "full").to_pylist()
    singlets = [row for row in corpus if row["multiplicity"] == 1]
    rows = []
    for name, sulfur in ("all", (False, True)), ("6-31G**", (False,)), ("6-31+G** (sulfur)", (True,)):
        errors = np.array(
            [
                (row["lumo"] - row["homo"]) * EV_PER_HARTREE - published[row["id"]]
                for row in singlets
                if (16 in row["atomic_numbers"]) in sulfur
            ]
        )
        figures = np.abs(errors).mean(), np.median(np.abs(errors)), np.abs(errors).max(), errors.mean()
        rows.append([name.replace("*", r"\*"), len(errors), *(f"{figure:.3f}" for figure in figures)])
    engines = ", ".join(
        f"{count} by `{name}`" for name, count in release.manifest.provenance["molecules_by_engine"].items()
    )
    report(
        "Gaps against PCQM4Mv2",
        f"The first {COUNT} rows of a PCQM4Mv2 sample ({len(corpus)} built: {engines}). The singlets' "
        "gaps are compared, in eV, with that data set's own B3LYP/6-31G\\* gaps on the same geometries.",
        ["our basis", "singlets", "mean difference", "median", "largest", "signed mean"],
        rows,
    )


if __name__ == "__main__":
    main()
