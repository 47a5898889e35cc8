"""List columns as flat arrays."""

from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from ...arrays import Ints
from ...columns import chunks


def list_lengths(column: pa.ChunkedArray) -> Ints:
    """[n_rows], for at least one row. A null row is empty."""
    return np.concatenate([chunk.value_lengths().fill_null(0).to_numpy() for chunk in chunks(column)])


def flat_values(column: pa.ChunkedArray) -> NDArray[Any]:
    """The rows' values end to end, for at least one row."""
    return np.concatenate([chunk.flatten().to_numpy(zero_copy_only=False) for chunk in chunks(column)])
