"""The transition-metal complexes of Cho et al.: TM-GSspin+, tmPHOTO and Octa-MK."""
