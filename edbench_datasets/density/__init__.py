"""Electron densities: basis sets, stored orbitals, grids, clouds and cube files."""
