"""The pages and the API as one web application."""

import gc
import socket

import gradio as gr
import matplotlib
import uvicorn
from fastapi import FastAPI

from edbench_datasets.errors import InputError

from .access import Access
from .api import Api
from .guard import Guard, is_loopback
from .pages import ASSETS, THEME, build_pages
from .service import Leaderboard


def create_app(leaderboard: Leaderboard, access: Access) -> FastAPI:
    # Gradio asks for the backend at each event. With none chosen, the first would wait for pyplot's import.
    matplotlib.use("Agg")
    app = FastAPI(openapi_url=None)
    app.add_middleware(Guard, private=access.method is None)
    gr.mount_gradio_app(
        app,
        build_pages(leaderboard, access),
        path="",
        # Inside Gradio's own application, where a Space's OAuth session is known.
        app_kwargs={"routes": Api(leaderboard, access).routes()},
        theme=THEME,
        css=(ASSETS / "style.css").read_text(encoding="utf-8"),
        head=f"<script>{(ASSETS / 'pages.js').read_text(encoding='utf-8')}</script>",
        footer_links=[],
        run_history=False,
        show_error=False,
        ssr_mode=False,
        enable_monitoring=False,
        mcp_server=False,
    )
    return app


def serve(leaderboard: Leaderboard, access: Access, host: str, port: int) -> None:
    """Serve until interrupted. Port 0 takes any free port."""
    if access.method is None and not is_loopback(host):
        raise InputError(
            f"listening on {host} lets others submit, which needs sign-in; make tokens with "
            "`edbench leaderboard token NAME --tokens FILE` and serve with --tokens FILE"
        )
    leaderboard.require_answers()
    ipv6 = ":" in host
    try:
        listener = socket.create_server((host, port), family=socket.AF_INET6 if ipv6 else socket.AF_INET)
    except OSError as error:
        raise InputError(f"cannot listen ({error.strerror}); choose another --port or --host") from None
    with listener:
        app = create_app(leaderboard, access)
        # Otherwise the objects of a large board make the collector walk all of Gradio's, again and again.
        gc.freeze()
        address = f"http://{f'[{host}]' if ipv6 else host}:{listener.getsockname()[1]}"
        print(f"The leaderboard of release {leaderboard.release!r} is at {address}")
        if others := sum(leaderboard.archive.held().values()):
            where = "the Archive tab shows them" if leaderboard.archive.shown else "--archive would show them"
            print(f"{others:,} submission(s) were scored on other data. They are kept, and {where}.")
        print(f"Its data are in {leaderboard.store.folder}. Stop it with Ctrl+C.", flush=True)
        config = uvicorn.Config(app, log_level="warning", timeout_graceful_shutdown=2, ws="none")
        uvicorn.Server(config).run([listener])
