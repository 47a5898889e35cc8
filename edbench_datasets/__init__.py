"""Electron-density datasets: load them, batch them for torch and score predictions."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from .batches import dataloader
    from .density.wavefunction import Wavefunction
    from .errors import EDBenchError
    from .loading import load_dataset
    from .scoring import evaluate

__version__ = "0.1.0"
__all__ = ["EDBenchError", "Wavefunction", "dataloader", "evaluate", "load_dataset"]

# Resolved on first use, so that importing the package does not import torch or datasets.
_MODULES = {
    "EDBenchError": ".errors",
    "Wavefunction": ".density.wavefunction",
    "dataloader": ".batches",
    "evaluate": ".scoring",
    "load_dataset": ".loading",
}


def __getattr__(name: str) -> Any:
    if name not in _MODULES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(_MODULES[name], __name__), name)


def __dir__() -> list[str]:
    return sorted({*globals(), *__all__})
