"""The Gradio pages. The browser's address holds all their state, so every view can be linked to."""

from .layout import THEME, build_pages
from .rendering import ASSETS

__all__ = ["ASSETS", "THEME", "build_pages"]
