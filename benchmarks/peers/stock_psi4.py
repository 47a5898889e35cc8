"""An input file for Psi4: B3LYP and a density cube with default settings. Prints the energy and seconds."""

import json
import time
from pathlib import Path

import psi4

request = json.loads(Path("request.json").read_text())
molecule = psi4.core.Molecule.from_arrays(
    units="Bohr", fix_com=True, fix_orientation=True, fix_symmetry="c1", **request["molecule"]
)
psi4.set_memory("12 GB")
psi4.set_options(
    {
        "basis": request["basis"],
        "reference": "rks" if molecule.multiplicity() == 1 else "uks",
        "cubeprop_tasks": ["density"],
        "cubic_grid_spacing": [0.4] * 3,
    }
)
start = time.perf_counter()
energy, wavefunction = psi4.energy("b3lyp", molecule=molecule, return_wfn=True)
psi4.cubeprop(wavefunction)
print(energy, time.perf_counter() - start)
