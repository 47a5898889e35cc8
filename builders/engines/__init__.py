"""DFT engines."""
