"""The data tab: one molecule of a task, in 3D and with its labels. It reads only the public release."""

from collections import Counter
from functools import lru_cache
from html import escape
from typing import Any

import plotly.graph_objects as go
from ase.data import chemical_symbols
from ase.formula import Formula

from edbench_datasets.errors import InputError
from edbench_datasets.figures import Style, density_figure
from edbench_datasets.release.reader import Release

from ..boards import Board
from .diagnosis import molecules_of
from .plots import PAGE_LOOK
from .rendering import render

# A longer list stalls the browser. Any other id can be typed.
_LISTED_PER_SPLIT = 1000


def molecule_choices(release: Release, board: Board) -> list[tuple[str, str]]:
    """Captions with their ids. Hidden test rows are left out: there is little in them to see."""
    choices = []
    for split in reversed(release.splits(board.view)):
        if not (split == "test" and board.spec.hidden):
            for row in molecules_of(release, board, split).slice(0, _LISTED_PER_SPLIT).to_pylist():
                choices.append((" · ".join(filter(None, [row["id"], row.get("smiles"), split])), row["id"]))
    return choices


def molecule_facts(release: Release, board: Board, molecule: str) -> str:
    row, spec = _row(release, board.view.config, board.view.scheme, molecule), board.spec
    splits = release.splits(board.view)
    counts = Counter(chemical_symbols[number] for number in row["atomic_numbers"] or [])
    facts = {
        "Id": molecule,
        "Split": ", ".join(
            split for split in splits if molecule in molecules_of(release, board, split)["id"].to_pylist()
        ),
        "SMILES": row.get("smiles"),
        "Formula": Formula.from_dict(counts).format("hill"),
        "Charge": row.get("charge"),
        "Multiplicity": row.get("multiplicity"),
        "Points": row.get("points") and f"{len(row['points']):,} with density ≥ {spec.threshold:g}",
    }
    values = row.get("label")
    values = [] if values is None else values if isinstance(values, list) else [values]
    return render(
        "molecule",
        board=board,
        facts={name: value for name, value in facts.items() if value not in (None, "")},
        labels=list(zip(spec.labels, values, strict=False)),
        candidates=row.get("candidates") or [],
    )


def molecule_figure(release: Release, board: Board, molecule: str, style: Style, threshold: float) -> Any:
    """The 3D view, or a figure that says why there is none."""
    try:
        figure = _drawing(_row(release, board.view.config, board.view.scheme, molecule), style, threshold)
    except InputError as error:
        blank = {"visible": False}
        figure = go.Figure(layout={"template": "none", "xaxis": blank, "yaxis": blank})
        figure.update_layout(title=escape(error.cause, quote=False))
    # `uirevision` keeps the camera where the user left it while the threshold moves.
    return figure.update_layout(title_font_size=13, uirevision=molecule, **PAGE_LOOK)


def _drawing(row: dict[str, Any], style: Style, threshold: float) -> Any:
    if not row.get("density"):
        return density_figure(row)
    level = max(threshold, min(row["density"]))
    return density_figure(row, style="cloud" if row["grid_origin"] is None else style, level=level)


@lru_cache(maxsize=16)
def _row(release: Release, config: str, scheme: str | None, molecule: str) -> dict[str, Any]:
    return release.row(molecule, config, scheme)
