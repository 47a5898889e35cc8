"""Templates, and how they print numbers. Jinja escapes every value, so users' text stays text."""

from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any
from urllib.parse import urlencode

import gradio as gr
from jinja2 import Environment, FileSystemLoader, StrictUndefined
from markupsafe import Markup

from ..boards import Board
from ..entries import Metric

ASSETS = Path(__file__).parent / "assets"

_METRIC_TITLES = {
    "mae": "MAE",
    "rmse": "RMSE",
    "nmae": "NMAE",
    "relative_mae": "MAE / promolecule's",
    "roc_auc": "ROC-AUC",
    "aupr": "AUPR",
    "f1": "F1",
}


def number(value: float) -> str:
    """Four significant digits, and more for a correlation that would otherwise read 1."""
    if 1000 <= abs(value) < 1e9:
        return f"{value:,.0f}"
    return f"{value:.6f}" if 0.999 < value < 1 else f"{value:#.4g}"


def spread(mean: float, deviation: float | None) -> Markup:
    return Markup(_spread(mean, deviation))


def metric_cells(metrics: Mapping[str, Metric], names: Iterable[str]) -> Markup:
    """A row's cells. A large board has tens of thousands, which a template is too slow for."""
    return Markup(
        "".join(
            f'<td data-value="{metric.mean:.8g}">{_spread(metric.mean, metric.deviation)}</td>'
            if (metric := metrics.get(name))
            else "<td></td>"
            for name in names
        )
    )


def _spread(mean: float, deviation: float | None) -> str:
    if deviation is None:
        return number(mean)
    shown = f"{deviation:,.0f}" if 10 <= deviation < 1e9 else f"{deviation:.2g}"
    return f"{number(mean)} <small>± {shown}</small>"


def count(value: int) -> str:
    for size, suffix in ((1e9, "B"), (1e6, "M"), (1e3, "k")):
        if value >= size:
            return f"{value / size:,.1f} {suffix}"
    return str(value)


def duration(seconds: float) -> str:
    for size, unit in ((3600, "h"), (60, "min")):
        if seconds >= 1.5 * size:
            return f"{seconds / size:,.1f} {unit}"
    return f"{seconds:.2f} s" if seconds < 10 else f"{seconds:.0f} s"


def metric_title(name: str) -> str:
    if name in _METRIC_TITLES:
        return _METRIC_TITLES[name]
    family, _, part = name.partition("_")
    title = _METRIC_TITLES.get(family, family.replace("top", "top-").capitalize())
    return f"{title} {part.replace('_to_', ' → ')}".strip()


def link(board: Board, **changes: object) -> str:
    """The address of `board`, with parameters added, changed or, by None, removed."""
    return "?" + urlencode(
        {name: value for name, value in (board.query | changes).items() if value is not None}
    )


_TEMPLATES = Environment(
    loader=FileSystemLoader(Path(__file__).parent / "templates"),
    autoescape=True,
    undefined=StrictUndefined,
    trim_blocks=True,
    lstrip_blocks=True,
)
_TEMPLATES.filters.update(number=number, count=count, duration=duration, metric_title=metric_title)
_TEMPLATES.globals.update(link=link, spread=spread, metric_cells=metric_cells)


def render(template: str, **values: Any) -> str:
    return _TEMPLATES.get_template(f"{template}.html").render(values)


def html(value: str = "", js_on_load: str | None = None) -> Any:
    """A component for rendered HTML, styled by our sheet alone."""
    return gr.HTML(value, js_on_load=js_on_load, apply_default_css=False)
