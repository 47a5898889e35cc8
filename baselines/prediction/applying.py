"""What each kind of model says about new molecules."""

from collections.abc import Iterable, Iterator
from itertools import cycle, islice

import numpy as np
import pyarrow as pa

from edbench_datasets.columns import row_arrays
from edbench_datasets.density.grid import Field, Grid
from edbench_datasets.errors import InputError
from edbench_datasets.molecules.molecule import Molecule
from edbench_datasets.release.manifest import GridRule
from edbench_datasets.release.schema import with_columns

from ..estimator import Estimator
from .reading import Sample, rows_of

_ROWS_AT_ONCE = 512
MAX_COMPARED = 1000


def property_table(estimator: Estimator, samples: Iterable[Sample]) -> pa.Table:
    """`id` and a column for each label."""
    remaining, tables = iter(samples), []
    while group := list(islice(remaining, _ROWS_AT_ONCE)):
        rows = rows_of([each.molecule for each in group], [each.cloud for each in group if each.cloud])
        names = dict(zip(rows["id"].to_pylist(), (each.molecule.id for each in group), strict=True))
        try:
            predicted = estimator.predict(rows.select(["id", *estimator.columns]))
        except InputError as error:
            raise InputError(error.cause, error.file, names.get(error.record, error.record)) from None
        tables.append(with_columns(predicted, {"id": list(names.values())}))
    return pa.concat_tables(tables)


def similarity_table(estimator: Estimator, samples: Iterable[Sample]) -> pa.Table:
    """Every `density` with every `structure`, and their `score`, best first.

    The structures are those of the molecule files or, if there are none, of the cubes themselves.
    """
    everything = list(islice(samples, MAX_COMPARED + 1))
    if len(everything) > MAX_COMPARED:
        raise InputError(f"a retrieval model compares at most {MAX_COMPARED:,} inputs at once")
    densities = [(each.molecule, each.cloud) for each in everything if each.cloud]
    if not densities:
        raise InputError(
            "retrieval needs a model that reads densities, and .cube files to match structures with"
        )
    structures = [each.molecule for each in everything if not each.cloud] or [each for each, _ in densities]
    # A row holds one of each, so the shorter list is repeated.
    size = max(len(structures), len(densities))
    rows = rows_of(
        list(islice(cycle(structures), size)), [each for _, each in islice(cycle(densities), size)]
    )
    pool = rows["id"].to_pylist()[: len(structures)]
    pools = pa.array([pool] * len(densities) + [[]] * (size - len(densities)))
    predicted = estimator.predict(rows.select(["id", *estimator.columns]).append_column("candidates", pools))
    matches = [
        {"density": molecule.id, "structure": structures[place].id, "score": float(scores[place])}
        for (molecule, _), scores in zip(
            densities, row_arrays(predicted["density_to_structure"]), strict=False
        )
        for place in np.argsort(-scores, kind="stable")
    ]
    return pa.Table.from_pylist(matches)


def density_fields(
    estimator: Estimator, samples: Iterable[Sample], rule: GridRule
) -> Iterator[tuple[Molecule, Field]]:
    """Each molecule's density on the grid that the release would give it."""
    for sample in samples:
        yield sample.molecule, density_field(estimator, sample.molecule, rule.spacing, rule.padding)


def density_field(estimator: Estimator, molecule: Molecule, spacing: float, padding: float) -> Field:
    try:
        grid = Grid.around(molecule.positions, spacing, padding)
        return grid.filled(estimator.density_grid(rows_of([molecule], []), grid))
    except InputError as error:
        raise InputError(error.cause, error.file, molecule.id) from None
