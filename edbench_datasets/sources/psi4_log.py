"""The values that a Psi4 output file prints for its last SCF calculation."""

import math
import re
from dataclasses import dataclass

import numpy as np

from ..arrays import Floats
from ..errors import InputError

_NUMBER = r"(-?\d+\.\d+)"
_ENERGIES = [
    re.compile(rf"{name}\s+{_NUMBER}")
    for name in (
        "Final Energy:",
        "Nuclear Repulsion Energy =",
        "One-Electron Energy =",
        "Two-Electron Energy =",
        "DFT Exchange-Correlation Energy =",
        "Total Energy =",
    )
]
_STATE = re.compile(r"Charge += (-?\d{1,3})\s+Multiplicity = (\d{1,3})\b")
_LEVEL_BLOCK = re.compile(r"(Doubly |Singly |Alpha |Beta )?(Occupied|Virtual):")
# Older versions give the dipole a line of its own; newer ones put it in the multipole table.
_DIPOLE_LINE = re.compile(
    rf"\n +Dipole Moment: \[e a0\]\s+X:\s+{_NUMBER}\s+Y:\s+{_NUMBER}\s+Z:\s+{_NUMBER}\s+Total:\s+{_NUMBER}"
)
_DIPOLE_TABLE = re.compile(
    r"\s+".join(rf"{row} +:.* {_NUMBER}" for row in ("Dipole X", "Dipole Y", "Dipole Z", "Magnitude"))
)


@dataclass(frozen=True, eq=False, slots=True)
class Psi4Log:
    """Atomic units, in the order of the ED5 labels, with NaN for what is not printed.

    Attributes:
        energies: [6].
        levels: [7], HOMO-2 to LUMO+3; of the merged spectra, for an unrestricted calculation.
        alpha_levels: [7], the same for the alpha electrons alone.
        dipole: [4], about the origin.
    """

    charge: int
    multiplicity: int
    energies: Floats
    levels: Floats
    alpha_levels: Floats
    dipole: Floats


def parse_log(text: str) -> Psi4Log:
    end = text.rfind("Final Energy:")
    # The atomic calculations of an initial guess may print states too, but no geometry section.
    state = _STATE.search(text, max(text.rfind("==> Geometry <==", 0, end), 0))
    if end < 0 or state is None:
        raise InputError("is not the output of a finished Psi4 SCF calculation")
    energies = [float(found[1]) if (found := energy.search(text, end)) else math.nan for energy in _ENERGIES]
    dipole = _DIPOLE_TABLE.search(text, end) or _DIPOLE_LINE.search(text, end)
    spectrum = text[text.rfind("Orbital Energies", 0, end) : end].partition("Final Occupation")[0]
    _, *parts = _LEVEL_BLOCK.split(spectrum)
    blocks = [
        (spin, kind, [float(level) for level in re.findall(_NUMBER, levels)])
        for spin, kind, levels in zip(parts[::3], parts[1::3], parts[2::3], strict=True)
    ]
    return Psi4Log(
        charge=int(state[1]),
        multiplicity=int(state[2]),
        energies=np.array(energies),
        levels=_frontier(blocks),
        alpha_levels=_frontier([block for block in blocks if block[0] != "Beta "]),
        dipole=np.array(dipole.groups() if dipole else [math.nan] * 4, float),
    )


def _frontier(blocks: list[tuple[str, str, list[float]]]) -> Floats:
    occupied, virtual = (
        sorted(level for _, kind, levels in blocks if kind == wanted for level in levels)
        for wanted in ("Occupied", "Virtual")
    )
    return np.array(([math.nan] * 3 + occupied)[-3:] + (virtual + [math.nan] * 4)[:4])
