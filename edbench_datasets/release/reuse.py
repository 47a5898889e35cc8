"""Tasks share molecules, so a cloud that one of them has from the orbitals serves the others."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from typing import NamedTuple

import pyarrow as pa

from ..density.cloud import Cloud
from ..tasks.spec import DEFAULT_POINTS, TaskSpec
from .schema import clouds_of


class Layout(NamedTuple):
    """All that a molecule's cloud depends on. `farthest` counts the points in farthest-point order."""

    rotated: bool
    threshold: float
    farthest: int

    @classmethod
    def of(cls, spec: TaskSpec, threshold: float, num_points: int = DEFAULT_POINTS) -> "Layout":
        return cls(spec.rotated, threshold, 0 if spec.kind == "field" else num_points)


@dataclass(frozen=True)
class Donor:
    """A split derived from the same corpus and grid. `read` gives at least the rows of the ids given."""

    layout: Layout
    ids: list[str]
    read: Callable[[set[str]], Iterable[pa.Table]]


class Loan(NamedTuple):
    """Unless it is `ready`, the cloud has yet to be cut to the threshold and ordered."""

    cloud: Cloud
    ready: bool


class Lender:
    """Hands out the donors' clouds of `ids`, once each.

    Donors are read as they are needed. They are in the corpus's order too, so few rows wait in memory.
    """

    def __init__(self, donors: Iterable[Donor], ids: Iterable[str], layout: Layout):
        self._streams: dict[str, Iterator[dict[str, Loan]]] = {}
        self._waiting: dict[str, Loan] = {}
        lacking = set(ids)
        self.n_unready = len(lacking)
        for donor in sorted(donors, key=lambda donor: donor.layout != layout):
            fits = donor.layout.rotated == layout.rotated and donor.layout.threshold <= layout.threshold
            if fits and (lent := lacking.intersection(donor.ids)):
                ready = donor.layout == layout
                self._streams |= dict.fromkeys(lent, _loans(donor, lent, ready))
                self.n_unready -= ready * len(lent)
                lacking -= lent

    def take(self, molecule_id: str) -> Loan | None:
        stream = self._streams.pop(molecule_id, iter(()))
        while molecule_id not in self._waiting and (loans := next(stream, None)) is not None:
            self._waiting |= loans
        return self._waiting.pop(molecule_id, None)


def _loans(donor: Donor, lent: set[str], ready: bool) -> Iterator[dict[str, Loan]]:
    for rows in donor.read(lent):
        clouds = zip(rows["id"].to_pylist(), clouds_of(rows), strict=True)
        yield {name: Loan(cloud, ready) for name, cloud in clouds if name in lent}
