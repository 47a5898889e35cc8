"""A config's index: which molecules are in which split under each scheme, and retrieval's candidates."""

import pyarrow as pa
import pyarrow.compute as pc

from .schema import with_columns


def members(index: pa.Table, scheme: str, split: str) -> pa.Table:
    """The index rows of one split."""
    return index.filter((pc.field("scheme") == scheme) & (pc.field("split") == split))


def split_names(index: pa.Table, scheme: str) -> set[str]:
    return set(index.filter(pc.field("scheme") == scheme)["split"].unique().to_pylist())


def with_candidates(rows: pa.Table, split_members: pa.Table) -> pa.Table:
    """`rows` with the retrieval candidates that they have in this split, where the task has any."""
    if "candidates" not in split_members.column_names:
        return rows
    places = pc.index_in(rows["id"], split_members["id"].combine_chunks())
    return with_columns(rows, {"candidates": split_members["candidates"].take(places)})
