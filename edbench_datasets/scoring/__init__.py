"""Scoring predictions and submitting them. Nothing here imports torch or `datasets`."""

from .client import submit
from .embeddings import scores_from_embeddings
from .report import Report
from .scorer import Scorer, evaluate, score

__all__ = ["Report", "Scorer", "evaluate", "score", "scores_from_embeddings", "submit"]
