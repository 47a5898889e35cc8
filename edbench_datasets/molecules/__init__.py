"""Molecules: the type, the charge and spin rules, conformers and file readers."""
