"""The reference engine: Psi4, run as an external program in its own environment."""

from .engine import Psi4Engine

__all__ = ["Psi4Engine"]
