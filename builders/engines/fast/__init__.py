"""The fast engine: Psi4's answers from a cheap model that is corrected to the exact operator."""

from .engine import FastEngine

__all__ = ["FastEngine"]
