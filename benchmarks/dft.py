"""The fast engine against stock Psi4 and stock PySCF: an SCF and a density grid for each molecule."""

import argparse
import json
import subprocess
import time
from pathlib import Path
from statistics import geometric_mean
from tempfile import TemporaryDirectory

from harness import memory_mb, one_core, report, third_party

# isort: split
import numpy as np

from edbench_builders.basis_sets import SULFUR, fitting_basis, orbital_basis
from edbench_builders.engines.base import ENGINE_ENVIRONMENT, Limits
from edbench_builders.engines.fast import FastEngine
from edbench_builders.engines.fast.shells import AnalyticIntegrals
from edbench_builders.engines.psi4.install import find_psi4
from edbench_builders.labels import corpus_row
from edbench_builders.recipe import Recipe
from edbench_builders.running.sandbox import Sandbox
from edbench_datasets.density.grid import Grid
from edbench_datasets.molecules.molecule import Molecule
from edbench_datasets.molecules.readers import read_molecules, read_records

SMALL, LARGE = "c1cc[nH]c1 pyrrole", "CC1=C(CCN2CCC(CC2)c2noc3cc(F)ccc23)C(=O)N2CCCCC2=N1 risperidone"
DIFFUSE = "CC(CN1CCCCC1)SSC(C)CN1CCCCC1 disulfide"
HOUR = 3600


def ours(molecule: Molecule, memory_bytes: int) -> tuple[float, float]:
    start = time.perf_counter()
    result = FastEngine().run(molecule, Recipe(), Limits(memory_bytes))
    corpus_row(molecule, result, "fast", 0)
    result.wavefunction.density_grid()
    return result.total_energy, time.perf_counter() - start


def stock_pyscf(molecule: Molecule) -> float:
    from pyscf import dft

    start, recipe = time.perf_counter(), Recipe()
    mole, fitting = (
        AnalyticIntegrals(
            molecule.atomic_numbers, molecule.positions, basis(molecule.atomic_numbers, recipe)
        ).mole
        for basis in (orbital_basis, fitting_basis)
    )
    mole.spin, mole.max_memory = molecule.multiplicity - 1, 12_000
    field = dft.KS(mole, xc="HYB_GGA_XC_B3LYP").density_fit(auxbasis=fitting.basis)
    field.grids.atom_grid, field.conv_tol = (recipe.radial_points, recipe.spherical_points), 1e-7
    field.kernel()
    density = field.make_rdm1().reshape(-1, mole.nao, mole.nao).sum(axis=0)
    grid = Grid.around(molecule.positions, recipe.grid_spacing, recipe.grid_padding)
    points = grid.origin + grid.spacing * np.indices(grid.shape).reshape(3, -1).T
    dft.numint.eval_rho(mole, mole.eval_gto("GTOval", points), density)
    return time.perf_counter() - start


def stock_psi4(molecule: Molecule) -> tuple[float, float]:
    request = {
        "basis": Recipe().sulfur_basis if SULFUR in molecule.atomic_numbers else Recipe().basis,
        "molecule": {
            "elez": molecule.atomic_numbers.tolist(),
            "geom": molecule.positions.ravel().tolist(),
            "molecular_charge": molecule.charge,
            "molecular_multiplicity": molecule.multiplicity,
        },
    }
    script = Path(__file__).resolve().parent / "peers" / "stock_psi4.py"
    with TemporaryDirectory() as folder:
        Path(folder, "request.json").write_text(json.dumps(request))
        command = [find_psi4(), "--skip-preprocessor", "--nthread", "1", "--output", "psi4.out", script]
        printed = subprocess.run(command, cwd=folder, check=True, capture_output=True, text=True).stdout
    energy, seconds = map(float, printed.split()[-2:])
    return energy, seconds


def from_smiles(line: str) -> Molecule:
    with TemporaryDirectory() as folder:
        Path(folder, "one.smi").write_text(line)
        return next(read_molecules(Path(folder, "one.smi")))


def worker() -> Sandbox:
    """A process as `edbench build` starts it."""
    sandbox = Sandbox(ENGINE_ENVIRONMENT)
    sandbox.call(HOUR, FastEngine().check)
    return sandbox


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--molecules", type=int, default=4, help="how many to draw from PCQM4Mv2")
    parser.add_argument("--pyscf", type=int, default=1, help="how many of those to run with PySCF too")
    parser.add_argument("--seed", type=int, default=0)
    options = parser.parse_args()
    one_core()
    records = list(read_records(third_party("pcqm/pcqm4mv2-2k.csv")))
    places = np.random.default_rng(options.seed).choice(len(records), options.molecules, replace=False)
    drawn = {f"PCQM4Mv2 row {place}": records[place].molecule() for place in places}
    molecules = {"pyrrole": from_smiles(SMALL), **drawn, "risperidone": from_smiles(LARGE)}

    sandbox, rows, ratios = worker(), [], {}
    for number, (name, molecule) in enumerate(molecules.items()):
        energy, seconds = sandbox.call(HOUR, ours, molecule, 12 * 10**9)
        psi4_energy, psi4_seconds = stock_psi4(molecule)
        pyscf = f"{stock_pyscf(molecule):.1f}" if number <= options.pyscf else ""
        ratios[name] = psi4_seconds / seconds
        kind = ["", "doublet", "triplet", "quartet", "quintet"][molecule.multiplicity - 1]
        kind += " sulfur" * (SULFUR in molecule.atomic_numbers)
        size = int((molecule.atomic_numbers > 1).sum())
        times = f"{seconds:.2f}", f"{psi4_seconds:.1f}", pyscf, f"{ratios[name]:.1f}"
        rows.append([name, size, kind.strip(), *times, f"{energy - psi4_energy:.0e}"])
        print(*rows[-1], sep="  ", flush=True)
    sandbox.close()
    mean = geometric_mean(ratios[name] for name in drawn)
    rows.append(["**geometric mean, PCQM4Mv2**", *[""] * 5, f"**{mean:.1f}**", ""])

    sandbox = worker()
    sandbox.call(HOUR, ours, from_smiles(DIFFUSE), Limits().memory_bytes)
    peak = sandbox.call(HOUR, memory_mb)
    sandbox.close()
    report(
        "DFT",
        "Seconds on one core for an SCF and the density on its grid, without start-up. Psi4 and PySCF have "
        "12 GB and hold their fitted integrals in memory. Under the default `--memory`, a worker peaks at "
        f"{peak / 1000:.2f} GB on C16H32N2S2: 20 heavy atoms and 52 in all, with diffuse functions.",
        ["molecule", "heavy atoms", "", "fast", "Psi4", "PySCF", "Psi4 / fast", "energy less Psi4's (Eh)"],
        rows,
    )


if __name__ == "__main__":
    main()
