"""The tasks of Cho et al.'s benchmark of transition-metal complexes (DOI 10.1039/D5DD00571J)."""

from .catalogue import labels
from .spec import FOLD_PREFIX, STRUCTURE_COLUMNS, TaskSpec

TRANSITION_METALS = (*range(21, 31), *range(39, 49), 57, *range(72, 81))
N_FOLDS = 10
# Its one split, `test`, holds every complex: each is predicted by the model of the fold that left it out.
OUT_OF_FOLD = "out-of-fold"
MEYER = "meyer"

_SCHEMES = (OUT_OF_FOLD, *(f"{FOLD_PREFIX}{fold}" for fold in range(N_FOLDS)))
_LEVELS = labels(("homo", "lumo", "gap"), "eV")
_DIPOLE = labels(("dipole_magnitude",), "D")
_SPLITTING = labels(("splitting",), "kcal/mol")

METAL_TASKS = {
    name: TaskSpec(
        name=name,
        title=title,
        kind="regression",
        labels=task_labels,
        tracks=tracks or {"structure": STRUCTURE_COLUMNS},
        split_schemes=schemes,
        threshold=None,
    )
    for name, title, task_labels, schemes, tracks in (
        (
            "tm-gsspin",
            "TM-GSspin+: 3d complexes in their ground spin state",
            _LEVELS + _DIPOLE + _SPLITTING,
            _SCHEMES,
            # The ground state's multiplicity all but gives the splitting's sign. An entry that names no track
            # is taken to have used it.
            {"ground-spin": STRUCTURE_COLUMNS, "structure": ("atomic_numbers", "positions", "charge")},
        ),
        ("tm-photo", "tmPHOTO: closed-shell photoactive complexes", _LEVELS + _DIPOLE, _SCHEMES, None),
        ("octa-mk", "Octa-MK: octahedral complexes in low and high spin", _LEVELS, (*_SCHEMES, MEYER), None),
        ("octa-mk-splitting", "Octa-MK: spin splitting", _SPLITTING, (*_SCHEMES, MEYER), None),
    )
}
