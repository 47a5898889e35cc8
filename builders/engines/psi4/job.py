"""Psi4's input file. It runs under Psi4's own Python and imports nothing of ours.

Reads `request.json` in the working folder; writes `result.npz`, or `failure.json` with the cause.
"""

import json
from pathlib import Path
from typing import Any

import numpy as np

VIRTUAL_LEVELS = 4

# Level shifting and damping calm an oscillating start; both switch off near convergence.
ROBUST_OPTIONS = {
    "maxiter": 400,
    "level_shift": 0.3,
    "level_shift_cutoff": 1e-4,
    "damping_percentage": 20.0,
    "damping_convergence": 1e-3,
}


def basis_block(basis: dict[str, list[Any]]) -> str:
    """Gaussian94 text for `{symbol: [(angular momentum, exponents, coefficients)]}`, in that order."""
    lines = ["cartesian", "****"]
    for symbol, shells in basis.items():
        lines.append(f"{symbol} 0")
        for angular_momentum, exponents, coefficients in shells:
            lines.append(f"{'SPDFGHIK'[angular_momentum]} {len(exponents)} 1.00")
            lines += [f"{a:.16E} {c:.16E}" for a, c in zip(exponents, coefficients, strict=True)]
        lines.append("****")
    return "\n".join(lines)


def calculate(psi4: Any, request: dict[str, Any]) -> dict[str, Any]:
    from psi4.driver.procrouting.dft import functionals

    if request["functional"].lower() not in functionals:
        raise ValueError(f"it has no functional named {request['functional']}")
    molecule = psi4.core.Molecule.from_arrays(
        elez=request["atomic_numbers"],
        geom=request["positions"],
        units="Bohr",
        molecular_charge=request["charge"],
        molecular_multiplicity=request["multiplicity"],
        fix_com=True,
        fix_orientation=True,
        fix_symmetry="c1",
    )
    psi4.set_memory(request["memory_bytes"])
    psi4.basis_helper(basis_block(request["basis"]), name="orbitalset")
    psi4.basis_helper(basis_block(request["fitting_basis"]), name="fittingset", key="DF_BASIS_SCF")
    psi4.set_options(
        {
            "reference": "rks" if request["multiplicity"] == 1 else "uks",
            "scf_type": "df",
            "dft_radial_points": request["radial_points"],
            "dft_spherical_points": request["spherical_points"],
            "dft_pruning_scheme": "robust",
            **(ROBUST_OPTIONS if request["robust"] else {}),
        }
    )
    total_energy, scf = psi4.energy(
        "scf", dft_functional=request["functional"], molecule=molecule, return_wfn=True
    )
    alpha, beta = scf.Ca_subset("AO", "OCC").to_array(), scf.Cb_subset("AO", "OCC").to_array()
    n_alpha, n_beta = scf.nalpha(), scf.nbeta()
    size = scf.basisset().nbf()
    # Psi4 returns no usable shape for an empty set of orbitals, as in the hydrogen atom.
    beta = beta if n_beta else np.zeros((size, 0))
    spin = (n_alpha - n_beta) / 2
    return {
        "total_energy": total_energy,
        "nuclear_repulsion": scf.get_energies("Nuclear"),
        "one_electron": scf.get_energies("One-Electron"),
        "two_electron": scf.get_energies("Two-Electron"),
        "exchange_correlation": scf.get_energies("XC"),
        "alpha_levels": scf.epsilon_a().to_array()[: n_alpha + VIRTUAL_LEVELS],
        "beta_levels": scf.epsilon_b().to_array()[: n_beta + VIRTUAL_LEVELS],
        "dipole_about_origin": scf.variable("SCF DIPOLE"),
        "spin_squared": spin * (spin + 1) + n_beta - np.sum((alpha.T @ scf.S().to_array() @ beta) ** 2),
        "alpha": alpha,
        "beta": beta,
    }


def main() -> None:
    import psi4

    try:
        np.savez("result.npz", **calculate(psi4, json.loads(Path("request.json").read_text())))
    except Exception as error:
        failure = {"cause": str(error), "not_converged": isinstance(error, psi4.ConvergenceError)}
        Path("failure.json").write_text(json.dumps(failure))


if __name__ == "__main__":
    main()
