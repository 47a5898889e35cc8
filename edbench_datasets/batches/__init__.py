"""Datasets as batches of torch tensors."""

from .batch import Batch

__all__ = ["Batch"]
