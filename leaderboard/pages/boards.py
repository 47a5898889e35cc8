"""The header that chooses a board, and the board itself."""

import math
from collections.abc import Callable
from typing import get_args

from edbench_datasets.scoring.reported import REPORTED, Reported
from edbench_datasets.scoring.reported_metals import REPORTED_METALS

from ..address import Address, Tab
from ..boards import Board, schemes, targets
from ..service import Leaderboard
from ..standings import Standings
from .rendering import render

# Below this many molecules a bootstrap's intervals are too narrow.
_FEW_MOLECULES = 30


def header(leaderboard: Leaderboard, board: Board, page: Tab) -> str:
    if board.archived:
        board, page = leaderboard.board(), "archive"
    spec = board.spec
    choices = {
        "target": ("Target", targets(spec), board.target),
        "track": ("Input", list(spec.tracks), board.track),
        "scheme": ("Split", schemes(spec), board.view.scheme),
        "threshold": ("Threshold", leaderboard.thresholds(board.view), board.threshold),
    }
    shown = {"method": (), "archive": (), "data": ("scheme",)}.get(page, tuple(choices))
    offered = {name: choices[name] for name in shown if choices[name][2] is not None}
    tabs = [tab for tab in get_args(Tab) if tab != "archive" or leaderboard.archive.listed()]
    return render("header", release=leaderboard.release, board=board, tabs=tabs, page=page, choices=offered)


def archive_page(leaderboard: Leaderboard) -> str:
    return render("archive", release=leaderboard.release, boards=leaderboard.archive.listed())


def board_page(leaderboard: Leaderboard, board: Board, address: Address) -> str:
    standings = leaderboard.standings(board)
    rows, headline = standings.rows, board.kind.headline
    n_molecules = (
        rows[0].entry.result.scores.n_molecules if rows else leaderboard.release.count(board.view, "test")
    )
    reported = [
        (figures, _would_rank(leaderboard, standings, figures))
        for figures in (() if board.archived else REPORTED + REPORTED_METALS)
        if figures.config == board.view.config and _reported_headline(board) in figures.metrics
    ]
    return render(
        "board",
        board=board,
        rows=rows,
        headline=headline,
        unit=standings.units.get(headline, ""),
        others={name: unit for name, unit in standings.units.items() if name != headline},
        lead=standings.duel(*rows[:2]) if len(rows) > 1 else None,
        n_molecules=n_molecules,
        few=n_molecules < _FEW_MOLECULES,
        place=_scale(standings),
        mine=address.mine,
        archive_note=leaderboard.archive.note(board.view.config),
        reported=reported,
        reported_columns=_reported_columns(board, [figures for figures, _ in reported]),
    )


def _scale(standings: Standings) -> Callable[[float], str]:
    """A score's place along the interval column, in percent. Errors span decades, so they get a log scale."""
    scores = [
        each for row in standings.rows for each in (row.headline.low, row.headline.mean, row.headline.high)
    ]
    least = min((score for score in scores if score > 0), default=1.0)

    def stretched(score: float) -> float:
        return score if standings.board.kind.higher_is_better else math.log(max(score, least))

    low, high = stretched(min(scores, default=0)), stretched(max(scores, default=0))
    return lambda score: f"{100 * (stretched(score) - low) / (high - low) if high > low else 50:.1f}"


def _reported_headline(board: Board) -> str:
    return f"{board.kind.headline}_{board.target}" if board.target else board.kind.headline


def _reported_columns(board: Board, reported: list[Reported]) -> list[str]:
    others = [] if board.target else [name for figures in reported for name in figures.metrics]
    return list(dict.fromkeys([_reported_headline(board), *others]))


def _would_rank(leaderboard: Leaderboard, standings: Standings, figures: Reported) -> int | None:
    """The place that a paper's figure would take, if it was measured as this board measures."""
    board = standings.board
    same = figures.track == board.track and figures.measured_on(leaderboard.release, board.view)
    if not (same and figures.comparable):
        return None
    score, sign = figures.metrics[_reported_headline(board)][0], 1 if board.kind.higher_is_better else -1
    return 1 + sum(sign * row.headline.mean > sign * score for row in standings.rows)
