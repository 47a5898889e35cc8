"""The work of `edbench predict`."""

import sys
from pathlib import Path

from edbench_datasets.errors import first_few

from . import writing
from .applying import density_field, property_table, similarity_table
from .reading import Reader


def predict_files(reader: Reader, inputs: list[Path], out: Path | None, overwrite: bool, model: str) -> None:
    """`out` has passed `writing.check_out`."""
    scope, samples = reader.scope, reader.samples(inputs, out)
    kind, grid = scope.estimator.task.kind, scope.trained.grid
    if kind != "field":
        tabulate = similarity_table if kind == "retrieval" else property_table
        writing.write_table(tabulate(scope.estimator, samples), out)
        return
    assert out is not None
    molecules = [sample.molecule for sample in samples]
    paths = writing.cube_paths(molecules, out, overwrite)
    charges = scope.trained.charges
    if charges and (ions := [each.id for each in molecules if each.charge not in charges]):
        print(f"Training never met the charge of {first_few(ions)}: expect larger errors.", file=sys.stderr)
    for molecule, path in zip(molecules, paths, strict=True):
        field = density_field(scope.estimator, molecule, grid.spacing, grid.padding)
        writing.write_density(path, molecule, field, model)
        print(path)
