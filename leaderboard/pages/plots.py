"""The plots of an entry's page. Each shows one entry, or two in different colours."""

from collections.abc import Mapping, Sequence
from html import escape
from typing import Any

import numpy as np
import plotly.graph_objects as go
import pyarrow as pa
from ase.data import chemical_symbols

from edbench_datasets.arrays import Bools
from edbench_datasets.columns import flat_values, list_lengths
from edbench_datasets.tasks.kinds.base import ratio
from edbench_datasets.tasks.kinds.classification import counts_above
from edbench_datasets.tasks.kinds.retrieval import DIRECTIONS, chance_in_top

from ..boards import Board
from .diagnosis import Diagnosis, error_title

MOST_PLOTS = 5
# These read on a light page and on a dark one.
_COLOURS = ("#2f7ed8", "#e8833a")
_INK, _GRID = "#7c8594", "rgba(124, 133, 148, 0.2)"
PAGE_LOOK = {
    "font_color": _INK,
    "font_family": "system-ui, sans-serif",
    "paper_bgcolor": "rgba(0, 0, 0, 0)",
    "plot_bgcolor": "rgba(0, 0, 0, 0)",
}
_SIZE_BINS = 8
_MOST_ELEMENTS = 40


def entry_plots(
    board: Board, shown: Sequence[Diagnosis], molecules: pa.Table, label: str | None
) -> list[Any]:
    # Plotly reads names and hover texts as HTML.
    ids = np.array([escape(name) for name in molecules["id"].to_pylist()])
    if board.spec.kind == "classification":
        plots = _curves(shown)
    elif board.spec.kind == "retrieval":
        plots = [_top_k(shown, direction) for direction in DIRECTIONS]
    else:
        plots = _parity_and_residuals(board, shown, ids, label)
    for (title, axis), groups in _groupings(molecules).items():
        sizes = [f"{members.sum():,} molecules" for members in groups.values()]
        bars = [
            {"x": list(groups), "y": [each.errors[members].mean() for members in groups.values()]}
            for each in shown
        ]
        series = [{"type": "bar", "hovertext": sizes, **bar} for bar in bars]
        figure = _figure(title, axis, error_title(board, label), shown, series)
        plots.append(figure.update_xaxes(type="category", showgrid=False))
    return plots


def _parity_and_residuals(board: Board, shown: Sequence[Diagnosis], ids: Any, label: str | None) -> list[Any]:
    drawn = [(each, each.parity) for each in shown if each.parity is not None]
    if not drawn:
        return []
    entries = [each for each, _ in drawn]
    unit = board.kind.unit(board.spec, f"mae_{label}" if label else "mae")
    what = escape(f"{label or 'density'} ({unit})" if unit else label or "density")
    dots = [
        {
            "mode": "markers",
            "x": points["true"],
            "y": points["predicted"],
            "hovertext": ids[points["molecule"]],
        }
        for _, points in drawn
    ]
    ends = [dots[0]["x"].min(), dots[0]["x"].max()]
    parity = _figure("Parity", f"True {what}", "Predicted", entries, dots, guide=(ends, ends))
    errors = [{**each, "y": each["y"] - each["x"]} for each in dots]
    residuals = _figure(
        "Residuals", f"True {what}", "Predicted - true", entries, errors, guide=(ends, [0, 0])
    )
    if board.spec.kind == "field":
        parity.update_xaxes(type="log", dtick=1).update_yaxes(type="log", dtick=1)
        residuals.update_xaxes(type="log", dtick=1)
    return [parity, residuals]


def _curves(shown: Sequence[Diagnosis]) -> list[Any]:
    rocs, precisions = [], []
    for each in shown:
        hits, false_alarms = (
            counts[0] for counts in counts_above(each.outcomes, np.ones((1, len(each.errors))))
        )
        recall, fallout = (np.append(0, ratio(counts, counts[-1])) for counts in (hits, false_alarms))
        precision = hits / (hits + false_alarms)
        rocs.append({"mode": "lines", "x": fallout, "y": recall})
        steps = {"x": recall, "y": np.append(precision[0], precision), "line_shape": "vh"}
        precisions.append({"mode": "lines", **steps})
    chance = [shown[0].outcomes["true"].mean()] * 2
    return [
        _figure("ROC curve", "False positive rate", "True positive rate", shown, rocs, ([0, 1], [0, 1])),
        _figure("Precision and recall", "Recall", "Precision", shown, precisions, ([0, 1], chance)),
    ]


def _top_k(shown: Sequence[Diagnosis], direction: str) -> Any:
    pools = shown[0].outcomes["pool"]
    ks = list(range(1, int(pools.max()) + 1))
    lines = [
        {
            "mode": "lines+markers",
            "x": ks,
            "y": [chance_in_top(each.outcomes, direction, k).mean() for k in ks],
        }
        for each in shown
    ]
    chance = [np.minimum(k / pools, 1).mean() for k in ks]
    title = f"Top-k, {direction.replace('_', ' ')}"
    return _figure(title, "k", "Partner among the first k", shown, lines, (ks, chance)).update_xaxes(dtick=1)


def _groupings(molecules: pa.Table) -> dict[tuple[str, str], dict[str, Bools]]:
    """Under a plot's title and axis, the molecules of each bar. Imported rows may lack atoms and charges."""
    found: dict[tuple[str, str], dict[str, Bools]] = {}
    if not molecules["atomic_numbers"].null_count:
        sizes, atoms = list_lengths(molecules["atomic_numbers"]), flat_values(molecules["atomic_numbers"])
        bins = np.searchsorted(np.quantile(sizes, np.arange(1, _SIZE_BINS) / _SIZE_BINS), sizes)
        groups = [bins == number for number in np.unique(bins)]
        found["Error by size", "Atoms"] = {
            "-".join(map(str, sorted({sizes[members].min(), sizes[members].max()}))): members
            for members in groups
        }
        owners, elements = np.repeat(np.arange(len(sizes)), sizes), np.bincount(atoms)
        common = [each for each in np.argsort(-elements)[:_MOST_ELEMENTS] if elements[each]]
        found["Error by element", "Molecules that hold it"] = {
            chemical_symbols[each]: np.bincount(owners[atoms == each], minlength=len(sizes)) > 0
            for each in sorted(common)
        }
    if not molecules["charge"].null_count and np.ptp(charges := molecules["charge"].to_numpy()):
        found["Error by charge", "Charge"] = {str(each): charges == each for each in np.unique(charges)}
    return found


def _figure(
    title: str,
    x: str,
    y: str,
    shown: Sequence[Diagnosis],
    series: Sequence[Mapping[str, Any]],
    guide: tuple[Any, Any] | None = None,
) -> Any:
    """`guide` is a dashed line for a perfect model, or for chance."""
    figure = go.Figure()
    if guide:
        line = {"color": _INK, "dash": "dash", "width": 1}
        figure.add_scatter(
            x=guide[0], y=guide[1], mode="lines", line=line, showlegend=False, hoverinfo="skip"
        )
    for each, values, colour in zip(shown, series, _COLOURS, strict=False):
        marker = {"color": colour, "opacity": 0.65 if values.get("mode") == "markers" else 1}
        figure.add_trace(
            {"type": "scatter", "name": escape(each.entry.about.name), "marker": marker, **values}
        )
    axis = {"gridcolor": _GRID, "zeroline": False, "automargin": True, "title_standoff": 10}
    return figure.update_layout(
        template="none",
        title={"text": f"<b>{title}</b>", "x": 0.02, "font_size": 14},
        xaxis={"title_text": x, **axis},
        yaxis={"title_text": escape(y), **axis},
        showlegend=len(shown) > 1,
        legend={"orientation": "h", "x": 1, "xanchor": "right", "y": 1, "yanchor": "bottom"},
        margin={"l": 76, "r": 16, "t": 60, "b": 56},
        modebar={"remove": ["lasso", "select", "zoomin", "zoomout", "autoscale"], "orientation": "v"},
        height=340,
        **PAGE_LOOK,
    )
