"""The one torch training loop, and the contract that networks meet to use it."""

from .network import Network, Settings

__all__ = ["Network", "Settings"]
