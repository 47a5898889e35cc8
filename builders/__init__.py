"""Builders: DFT, sampling and splitting, from molecules to a release."""
