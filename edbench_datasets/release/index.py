"""A config's index: which molecules are in which split under each scheme, and retrieval's candidates."""

from collections.abc import Container

import pyarrow as pa
import pyarrow.compute as pc

from .schema import with_columns


def members(index: pa.Table, scheme: str, split: str) -> pa.Table:
    """The index rows of one split."""
    return index.filter((pc.field("scheme") == scheme) & (pc.field("split") == split))


def split_names(index: pa.Table, scheme: str) -> set[str]:
    return set(index.filter(pc.field("scheme") == scheme)["split"].unique().to_pylist())


def among(rows: pa.Table, ids: Container[str]) -> pa.Table:
    """The rows with these ids. Arrow's `is_in` would hash all of `ids` again for each group of rows."""
    return rows.filter(pa.array([name in ids for name in rows["id"].to_pylist()], pa.bool_()))


class Listing:
    """A split's index rows, for looking up one group of its task rows after another."""

    def __init__(self, listed: pa.Table):
        self.places = {name: place for place, name in enumerate(listed["id"].to_pylist())}
        self._candidates = (
            listed["candidates"].combine_chunks() if "candidates" in listed.column_names else None
        )

    def with_candidates(self, rows: pa.Table) -> pa.Table:
        """`rows` with the retrieval candidates that they have in this split, where the task has any."""
        if self._candidates is None:
            return rows
        places = pa.array(map(self.places.get, rows["id"].to_pylist()), pa.int64())
        return with_columns(rows, {"candidates": self._candidates.take(places)})
