"""Checking from the data what the authors do not state. Each check leaves a record and a sentence."""

from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from ...arrays import Floats
from ...errors import InputError
from ...tasks.spec import Label, TaskSpec
from ...units import EV_PER_HARTREE
from ..lengths import cloud_unit
from ..listing import shuffled
from ..psi4_log import Psi4Log
from ..staging import Density

_DEBYE_PER_E_BOHR = 2.5417464519
# By task: the log's values that the labels should equal, and the units that they might be in.
_LOGGED = {
    "ed5-ec": ("energies", {"Hartree": 1.0, "eV": EV_PER_HARTREE}),
    "ed5-oe": ("levels", {"Hartree": 1.0, "eV": EV_PER_HARTREE}),
    "ed5-mm": ("dipole", {"e Bohr": 1.0, "Debye": _DEBYE_PER_E_BOHR}),
}
_DECISIVE_SHARE = 0.95


@dataclass
class Findings:
    record: dict[str, Any] = field(default_factory=dict)
    sentences: list[str] = field(default_factory=list)

    def note(self, name: str, values: Mapping[str, Any], sentence: str) -> None:
        self.record[name] = dict(values)
        self.sentences.append(sentence)


def length_units(
    bond_units: Iterable[str | None], sample: Iterable[Density], file: str, findings: Findings
) -> tuple[str, str]:
    """The units of the atoms and of the points, by majority."""
    votes = Counter(filter(None, bond_units))
    if not votes:
        raise InputError("its molecules' bond lengths fit neither Bohr nor Angstrom", file)
    atoms, n_molecules = votes.most_common(1)[0]
    points = Counter(cloud_unit(density, atoms) for density in sample).most_common(1)[0][0]
    findings.note(
        "length_unit",
        {"atoms": atoms, "points": points, "molecules": n_molecules},
        f"The source has atoms in {atoms}, by the bond lengths of {n_molecules:,} molecules, "
        f"and points in {points}.",
    )
    return atoms, points


def with_label_unit(
    spec: TaskSpec,
    labels: Floats,
    logs: Sequence[Psi4Log | None],
    repulsions: Floats,
    findings: Findings,
) -> TaskSpec:
    """`spec` with the unit that the labels [n, n_labels] prove to have. The labels stay as published."""
    quantity, units = _LOGGED[spec.name]
    logged = {row: log for row, log in enumerate(logs) if log and np.isfinite(getattr(log, quantity)).all()}
    if logged:
        evidence, given = "Psi4 logs", labels[list(logged)]
        expected = np.array([getattr(log, quantity) for log in logged.values()])
    elif spec.name == "ed5-ec":
        evidence, given, expected = "nuclear repulsion of the geometries", labels[:, 1:2], repulsions[:, None]
    else:
        sentence = "With no Psi4 logs to compare with, the labels' unit is not checked."
        findings.note("label_unit", {"unit": "unknown"}, sentence)
        return spec
    agreeing = {unit: _count_equal(given / scale, expected) for unit, scale in units.items()}
    unit = max(agreeing, key=agreeing.__getitem__)
    confirmed = 2 * agreeing[unit] > len(given)
    findings.note(
        "label_unit",
        {
            "unit": unit if confirmed else "unknown",
            "checked_against": evidence,
            "molecules": len(given),
            "agreeing": agreeing[unit],
        },
        f"Read as {unit}, the labels of {agreeing[unit]:,} of {len(given):,} molecules match the {evidence}"
        + ("." if confirmed else ", so their unit is not confirmed."),
    )
    if spec.name == "ed5-oe":
        open_shells = {row: log for row, log in logged.items() if log.multiplicity > 1}
        _note_open_shell_levels(labels[list(open_shells)] / units[unit], list(open_shells.values()), findings)
    found = tuple(Label(name=name, unit=unit) for name in spec.label_names)
    return spec.model_copy(update={"labels": found}) if confirmed else spec


def open_shell_labels(labels: Floats, logs: Sequence[Psi4Log | None], findings: Findings) -> list[int]:
    """The labels [n] with 1 for open shells, if the logs' multiplicities say which class that is."""
    agreements = [label == (log.multiplicity > 1) for label, log in zip(labels, logs, strict=True) if log]
    n_logs, n_agreeing = len(agreements), int(sum(agreements))
    if n_logs and n_agreeing >= _DECISIVE_SHARE * n_logs:
        published, verdict = 1, "The published class 1 is open-shell"
    elif n_logs and n_logs - n_agreeing >= _DECISIVE_SHARE * n_logs:
        published = 0
        verdict = (
            "The published class 0 is open-shell, so the labels are inverted, "
            "and the paper's F1 and AUPR are those of the other class"
        )
    else:
        published, verdict = (
            None,
            "The polarity is unknown, so the labels are as published and 1 may mean closed-shell",
        )
    evidence = f"label 1 goes with a multiplicity above 1 in {n_agreeing:,} of {n_logs:,} Psi4 logs"
    findings.note(
        "polarity",
        {
            "published_open_shell_class": "unknown" if published is None else published,
            "inverted": published == 0,
            "logs": n_logs,
        },
        f"{verdict} ({evidence if n_logs else 'the source has no Psi4 logs to give multiplicities'}).",
    )
    return [int(1 - label if published == 0 else label) for label in labels]


def candidate_pools(
    ids: Sequence[str], negatives: Sequence[Sequence[str]], seed: int, findings: Findings
) -> list[list[str]]:
    """Each molecule's partner among those of its negatives that the task has, in a seeded order."""
    present = set(ids)
    named = [set(others) - {anchor} for anchor, others in zip(ids, negatives, strict=True)]
    pools = [
        shuffled([anchor, *(others & present)], seed, anchor)
        for anchor, others in zip(ids, named, strict=True)
    ]
    sizes = [len(pool) for pool in pools]
    n_named, n_present = sum(map(len, named)), sum(sizes) - len(ids)
    findings.note(
        "negatives",
        {"listed": n_named, "present": n_present, "pool_sizes": [min(sizes), max(sizes)], "seed": seed},
        f"{n_present:,} of the {n_named:,} listed negatives are molecules of the task, "
        f"so a pool holds {min(sizes)} to {max(sizes)} candidates.",
    )
    return pools


def _note_open_shell_levels(labels: Floats, logs: Sequence[Psi4Log], findings: Findings) -> None:
    merged, alpha = (
        _count_equal(labels, np.reshape([getattr(log, name) for log in logs], labels.shape))
        for name in ("levels", "alpha_levels")
    )
    findings.note(
        "open_shell_levels",
        {"molecules": len(logs), "merged": merged, "alpha": alpha},
        f"Of {len(logs):,} molecules that a log shows to be open-shell, {merged:,} have the levels of the "
        f"merged spectra and {alpha:,} those of the alpha electrons.",
    )


def _count_equal(given: Floats, expected: Floats) -> int:
    """The rows that agree, in atomic units, as far as float32 and four printed decimals allow."""
    return int(np.isclose(given, expected, rtol=1e-6, atol=1e-3).all(axis=1).sum())
