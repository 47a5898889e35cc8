"""Scoring predictions. Nothing here imports torch or `datasets`."""

from .embeddings import scores_from_embeddings
from .report import Report
from .scorer import Scorer, evaluate, score

__all__ = ["Report", "Scorer", "evaluate", "score", "scores_from_embeddings"]
