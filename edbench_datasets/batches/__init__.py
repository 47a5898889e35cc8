"""Datasets as batches of torch tensors."""

from .batch import Batch
from .loader import Loader, dataloader

__all__ = ["Batch", "Loader", "dataloader"]
