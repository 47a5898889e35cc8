"""The names that the authors give their datasets, folders and files."""

import re
from pathlib import PurePath

from ...errors import InputError, unknown_name
from ...tasks.catalogue import ED5_TASKS

DOIS = {
    "ed5-ec": "doi:10.7910/DVN/YAFDHG",
    "ed5-oe": "doi:10.7910/DVN/WVQMJP",
    "ed5-mm": "doi:10.7910/DVN/UHLZOE",
    "ed5-ocs": "doi:10.7910/DVN/XFIK9H",
    "ed5-mer": "doi:10.7910/DVN/CCSJLC",
    "ed5-edp": "doi:10.7910/DVN/SLYBD1",
}
FOLDERS = {
    "ed_energy_5w": "ed5-ec",
    "ed_homo_lumo_5w": "ed5-oe",
    "ed_multipole_moments_5w": "ed5-mm",
    "ed_open_shell_5w": "ed5-ocs",
    "ed_retrieval_5w": "ed5-mer",
    "ed_retrievel_5w": "ed5-mer",  # as their code spells it
    "ed_prediction_5w": "ed5-edp",
}
STATED_RECIPE = "Psi4 1.7, B3LYP/6-31G** (6-31+G** with sulfur), grid spacing 0.4 and padding 4.0 Bohr"

_FOLDER = re.compile("|".join(FOLDERS))
TABLE = re.compile(rf"({_FOLDER.pattern})\.(?i:csv|tsv|tab)(\.gz)?$")
THRESHOLD = re.compile(r"EDthresh(\d+(?:\.\d+)?)")
PICKLE = re.compile(rf"{THRESHOLD.pattern}.*\.pkl(\.gz)?$")
CUBE = re.compile(r"Dt\.cube(\.gz)?$")
LOG = re.compile(r"_Psi4\.out$")


def is_data_file(name: str) -> bool:
    return any(pattern.search(name) for pattern in (CUBE, LOG, PICKLE, TABLE))


def task_of(path: PurePath) -> str | None:
    """The task that the path names last. A file in no task's folder serves them all."""
    named = _FOLDER.findall(str(path))
    return FOLDERS[named[-1]] if named else None


def check_published(config: str) -> None:
    if config in DOIS:
        return
    if config in (*ED5_TASKS, "corpus", "pretrain"):
        raise InputError(
            f"{config} needs orbitals, which the published data lack; they have {', '.join(DOIS)}"
        )
    raise unknown_name("published task", config, DOIS)
