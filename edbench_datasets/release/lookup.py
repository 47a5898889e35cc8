"""Finding a task's rows by id, in whichever splits they lie."""

from collections.abc import Sequence

import pyarrow as pa
import pyarrow.compute as pc

from ..arrays import Ints
from ..errors import InputError, first_few
from .origin import Origin
from .reader import Release


def splits_holding(release: Release, view: Origin, ids: pa.Array | pa.ChunkedArray) -> list[str]:
    index = release.index(view.config).filter(pc.field("scheme") == view.scheme)
    holding = index["split"].take(places_of(ids, index["id"])).unique().to_pylist()
    return [split for split in release.splits(view) if split in holding]


def candidate_pool(release: Release, view: Origin, rows: pa.Table, columns: Sequence[str]) -> pa.Table:
    """Whole splits, memory-mapped, that hold every retrieval candidate of `rows`."""
    splits = splits_holding(release, view, candidate_ids(rows))
    return pa.concat_tables(release.table(view, split, columns) for split in splits)


def candidate_ids(rows: pa.Table) -> pa.Array:
    """The distinct candidates of retrieval rows."""
    return pc.list_flatten(rows["candidates"]).unique()


def places_of(ids: pa.Array | pa.ChunkedArray, among: pa.ChunkedArray) -> Ints:
    """The position of each id in `among`."""
    places = pc.index_in(ids, among.combine_chunks())
    if places.null_count:
        raise missing_ids(ids.filter(pc.is_null(places)).to_pylist())
    found: Ints = places.to_numpy()
    return found


def missing_ids(ids: Sequence[str]) -> InputError:
    return InputError(f"the release has no molecule with the id {first_few(ids)}")
