"""Moving ragged arrays between Arrow columns and NumPy without Python lists."""

from collections.abc import Sequence
from itertools import pairwise
from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import DTypeLike, NDArray


def chunks(column: pa.Array | pa.ChunkedArray) -> list[pa.Array]:
    """The column's chunks, with `datasets`' Array2D wrapper taken off."""
    parts = column.chunks if isinstance(column, pa.ChunkedArray) else [column]
    return [part.storage if isinstance(part, pa.ExtensionArray) else part for part in parts]


def ragged(chunk: pa.Array) -> tuple[NDArray[Any], NDArray[np.int64]]:
    """A list chunk's values, [total] or [total, 3], and its row offsets into them, [n_rows + 1]. No copy."""
    values = chunk.flatten()
    nested = not pa.types.is_primitive(values.type)
    flat = (values.flatten() if nested else values).to_numpy(zero_copy_only=False)
    lengths = chunk.value_lengths().fill_null(0).to_numpy()
    return flat.reshape(-1, 3) if nested else flat, np.concatenate([[0], np.cumsum(lengths, dtype=np.int64)])


def row_arrays(column: pa.Array | pa.ChunkedArray) -> list[NDArray[Any]]:
    """One read-only view per row of a list column, [n] or [n, 3]. A null row is empty."""
    rows = []
    for chunk in chunks(column):
        values, offsets = ragged(chunk)
        rows += [values[start:stop] for start, stop in pairwise(offsets)]
    return rows


def list_lengths(column: pa.ChunkedArray) -> NDArray[np.integer[Any]]:
    """[n_rows], for at least one row. A null row is empty."""
    return np.concatenate([chunk.value_lengths().fill_null(0).to_numpy() for chunk in chunks(column)])


def flat_values(column: pa.ChunkedArray) -> NDArray[Any]:
    """The rows' values end to end, for at least one row."""
    return np.concatenate([chunk.flatten().to_numpy(zero_copy_only=False) for chunk in chunks(column)])


def list_column(rows: Sequence[NDArray[Any]], dtype: DTypeLike) -> pa.Array:
    """The inverse of `row_arrays`, for at least one row."""
    flat = np.concatenate(rows).astype(dtype, copy=False)
    values = pa.array(flat.ravel())
    if flat.ndim == 2:
        values = pa.ListArray.from_arrays(np.arange(0, flat.size + 1, 3, dtype=np.int32), values)
    return pa.ListArray.from_arrays(pa.array(np.cumsum([0, *map(len, rows)]), pa.int32()), values)
