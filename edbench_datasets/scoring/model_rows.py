"""The rows that any model is given, floor or not, and its answers as a table of predictions."""

from collections.abc import Sequence

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from ..arrays import Floats
from ..columns import flat_values, list_lengths
from ..release.lookup import candidate_ids, candidate_pool
from ..release.origin import Origin
from ..release.reader import Release
from ..release.schema import with_columns
from ..tasks.spec import TaskSpec


def is_out_of_fold(view: Origin) -> bool:
    """Whether the view tests every row, each as predicted by the fold that left it out of training."""
    return bool(view.spec.folds) and view.scheme == view.spec.scheme(None)


def question_rows(release: Release, view: Origin, split: str, columns: Sequence[str]) -> pa.Table:
    """A split's ids and `columns`.

    Retrieval rows have `candidates` too. Candidates from other splits follow, as rows with an empty list.
    """
    retrieval = view.spec.kind == "retrieval"
    names = list(dict.fromkeys(["id", *columns, *(["candidates"] if retrieval else [])]))
    rows = release.table(view, split, names)
    if not retrieval:
        return rows
    outside = pa.array(set(candidate_ids(rows).to_pylist()) - set(rows["id"].to_pylist()), pa.string())
    if not len(outside):
        return rows
    pool = candidate_pool(release, view, rows, names)
    others = pool.filter(pc.is_in(pool["id"], outside))
    empty = pa.array([[]] * len(others), rows["candidates"].type)
    return pa.concat_tables([rows, with_columns(others, {"candidates": empty})])


def asked(table: pa.Table, rows: pa.Table) -> pa.Table:
    """`table`, which has a row for each of `question_rows`, without the rows that are only candidates."""
    if "candidates" not in rows.column_names:
        return table
    return table.slice(0, np.count_nonzero(list_lengths(rows["candidates"])))


def label_matrix(rows: pa.Table) -> Floats:
    """The `label` column as float64 [n_rows, n_labels]."""
    column = rows["label"]
    values = column.to_numpy() if pa.types.is_primitive(column.type) else flat_values(column)
    return np.asarray(values, np.float64).reshape(len(rows), -1)


def label_predictions(spec: TaskSpec, rows: pa.Table, values: Floats) -> pa.Table:
    """Values [n_rows, n_labels] as predictions."""
    return pa.table({"id": rows["id"], **dict(zip(spec.label_names, values.T, strict=True))})
