"""The components, and which of them each address fills."""

from typing import Any

import gradio as gr

from edbench_datasets.errors import EDBenchError, InputError
from edbench_datasets.figures import Style

from ..access import Access
from ..address import Address
from ..api import SERVER_FAULT, log
from ..boards import Board
from ..marking import HIDDEN_DIGITS
from ..ranking import RESAMPLES
from ..service import Leaderboard
from .boards import archive_page, board_page, header
from .entries import entry_page
from .form import build_form
from .molecules import molecule_choices, molecule_facts, molecule_figure
from .plots import MOST_PLOTS
from .rendering import html, render

THEME = gr.themes.Default(
    primary_hue="blue",
    neutral_hue="slate",
    font=[gr.themes.Font("system-ui"), gr.themes.Font("sans-serif")],
    font_mono=[gr.themes.Font("ui-monospace"), gr.themes.Font("monospace")],
)

_Updates = dict[Any, Any]


def build_pages(leaderboard: Leaderboard, access: Access) -> Any:
    with gr.Blocks(title="EDBench leaderboard", analytics_enabled=False, fill_width=True) as blocks:
        _Pages(leaderboard, access).listen(blocks)
    return blocks.queue(default_concurrency_limit=8)


class _Pages:
    def __init__(self, leaderboard: Leaderboard, access: Access):
        self.leaderboard, self.access = leaderboard, access
        self.query = gr.Textbox(visible=False)
        self.header = html(js_on_load="edbench.onNavigate = () => trigger('click');")
        self.body = html(render("loading"))
        with gr.Column(visible=False) as self.entry:
            with gr.Row(elem_id="plots"):
                self.plots = [gr.Plot(show_label=False) for _ in range(MOST_PLOTS)]
            self.worst = html()
        with gr.Column(visible=False) as self.data:
            with gr.Row():
                self.molecule = gr.Dropdown(label="Molecule", allow_custom_value=True, scale=3, min_width=260)
                self.threshold = gr.Slider(
                    0.05, 0.6, 0.1, step=0.01, label="Threshold (e/Bohr³)", scale=2, min_width=260
                )
                self.style = gr.Radio(["surface", "cloud"], value="surface", label="Style", min_width=240)
            with gr.Row():
                with gr.Column(scale=2):
                    self.picture = gr.Plot(show_label=False, elem_id="picture")
                with gr.Column(scale=1):
                    self.facts = html()
        with gr.Column(visible=False, elem_id="form") as self.form:
            build_form(access)

    def listen(self, blocks: Any) -> None:
        inputs = [self.query, self.style, self.threshold]
        outputs = [self.header, self.body, self.entry, self.data, self.form, self.worst, *self.plots]
        outputs += [self.molecule, self.threshold, self.style, self.picture, self.facts]
        options = {
            "js": "(_, ...others) => [location.search, ...others]",
            "trigger_mode": "always_last",
            "show_progress": "hidden",
            "api_visibility": "undocumented",
        }
        shown = gr.on([blocks.load, self.header.click], self.show, inputs, outputs, **options)
        shown.then(None, js="() => edbench.arrived()")
        gr.on([self.threshold.change, self.style.input], self.redraw, inputs, self.picture, **options)
        self.molecule.input(None, self.molecule, js="(molecule) => { edbench.change({ molecule }); }")

    def show(self, query: str, style: Style, threshold: float) -> _Updates:
        updates: _Updates = {
            column: gr.update(visible=False) for column in (self.entry, self.data, self.form)
        }
        try:
            address = Address.parse(query)
            board = address.board(self.leaderboard)
            updates[self.header] = header(self.leaderboard, board, address.page)
            updates |= self._page(address, board, style, threshold)
        except (EDBenchError, OSError) as error:
            updates.setdefault(self.header, header(self.leaderboard, self.leaderboard.board(), "board"))
            updates[self.body] = render("notice", text=_message(error))
        return updates

    def redraw(self, query: str, style: Style, threshold: float) -> Any:
        release = self.leaderboard.release
        try:
            address = Address.parse(query)
            if address.page != "data":
                return gr.skip()
            board = address.board(self.leaderboard)
            molecule = address.molecule or molecule_choices(release, board)[0][1]
        except InputError:
            return gr.skip()
        return molecule_figure(release, board, molecule, style, threshold)

    def _page(self, address: Address, board: Board, style: Style, threshold: float) -> _Updates:
        leaderboard, shown = self.leaderboard, gr.update(visible=True)
        if address.page == "board":
            return {self.body: board_page(leaderboard, board, address)}
        if address.page == "archive":
            return {self.body: archive_page(leaderboard)}
        if address.page == "method":
            limits = {"daily_limit": leaderboard.daily_limit, "digits": HIDDEN_DIGITS}
            return {self.body: render("method", resamples=RESAMPLES, **limits)}
        if address.page == "submit":
            facts = {"daily_limit": leaderboard.daily_limit, "sign_in": self.access.method}
            return {self.body: render("submit", board=board, **facts), self.form: shown}
        if address.page == "entry":
            page = entry_page(leaderboard, board, address, self.access.method == "token")
            figures = page.plots + [None] * (MOST_PLOTS - len(page.plots))
            plots = [gr.update(value=figure, visible=figure is not None) for figure in figures]
            texts = {self.body: page.summary, self.worst: page.worst}
            return {self.entry: shown, **texts, **dict(zip(self.plots, plots, strict=True))}
        choices = molecule_choices(leaderboard.release, board)
        molecule = address.molecule or choices[0][1]
        has_density = board.spec.threshold is not None
        return {
            self.body: render("data", board=board),
            self.data: shown,
            self.molecule: gr.update(choices=choices, value=molecule),
            self.facts: molecule_facts(leaderboard.release, board, molecule),
            self.picture: molecule_figure(leaderboard.release, board, molecule, style, threshold),
            **{control: gr.update(visible=has_density) for control in (self.threshold, self.style)},
        }


def _message(error: Exception) -> str:
    """What a visitor is told. An error that names a file is about the server's own."""
    if isinstance(error, InputError) and error.file is None:
        return str(error)
    log.error("%s", error)
    return SERVER_FAULT
