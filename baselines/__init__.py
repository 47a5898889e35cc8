"""Baseline models and the runner that trains them."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from .estimator import Estimator, Options
    from .run import Run
    from .runner import train
    from .training import Network, Settings

__all__ = ["Estimator", "Network", "Options", "Run", "Settings", "train"]

# Resolved on first use, so that models which are not networks run without importing torch.
_MODULES = {
    **dict.fromkeys(["Estimator", "Options"], ".estimator"),
    **dict.fromkeys(["Network", "Settings"], ".training"),
    "Run": ".run",
    "train": ".runner",
}


def __getattr__(name: str) -> Any:
    if name not in _MODULES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(_MODULES[name], __name__), name)
