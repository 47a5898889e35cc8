"""An entry's page, alone or beside another entry."""

from dataclasses import dataclass, field
from typing import Any

import numpy as np

from edbench_datasets.errors import unknown_name

from ..address import Address
from ..boards import Board
from ..ranking import interval
from ..service import Leaderboard
from .diagnosis import diagnose, error_title, molecules_of
from .plots import entry_plots
from .rendering import render

_WORST = 10


@dataclass(frozen=True)
class EntryPage:
    """The HTML above the plots, the plots, and the HTML below them."""

    summary: str
    plots: list[Any] = field(default_factory=list)
    worst: str = ""


def entry_page(leaderboard: Leaderboard, board: Board, address: Address, needs_token: bool) -> EntryPage:
    standings = leaderboard.standings(board)
    if not standings.rows:
        return EntryPage(render("notice", text="This board has no entries yet."))
    own = standings.rows[0] if address.entry is None else standings.row(address.entry)
    other = None if address.versus in (None, own.entry.id) else standings.row(address.versus or 0)
    rows = [own, other] if other else [own]
    # An archived board may have been hidden, or be the original of one that is.
    discreet = board.spec.hidden or board.archived
    labels = [board.target] if board.target else board.spec.label_names
    labels = labels if board.spec.kind == "regression" and not discreet else []
    label = address.label or next(iter(labels), None)
    if label is not None and label not in labels:
        raise unknown_name("label", label, labels)
    # A difference's interval would show more digits than a hidden board gives.
    paired = other and not discreet
    summary = render(
        "entry",
        board=board,
        standings=standings,
        rows=rows,
        duel=standings.duel(own, other) if other else None,
        difference=interval(own.entry.result.samples - rows[-1].entry.result.samples) if paired else None,
        labels=labels,
        label=label,
        needs_token=needs_token,
    )
    if discreet:
        return EntryPage(summary)
    molecules = molecules_of(leaderboard.release, board)
    shown = [diagnose(leaderboard, board, row.entry, label) for row in rows]
    places = np.argsort(-shown[0].errors, kind="stable")[:_WORST]
    worst = [
        (molecule, [each.errors[place] for each in shown])
        for place, molecule in zip(places, molecules.take(places).to_pylist(), strict=True)
    ]
    table = render(
        "worst", board=board, rows=rows, worst=worst, measure=error_title(board, label), label=label
    )
    return EntryPage(summary, entry_plots(board, shown, molecules, label), table)
