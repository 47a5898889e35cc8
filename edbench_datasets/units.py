"""Conversions out of atomic units (CODATA 2014, as in Psi4)."""

ANGSTROM_PER_BOHR = 0.52917721067
EV_PER_HARTREE = 27.21138602
