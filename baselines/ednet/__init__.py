"""The model family `ednet`."""
