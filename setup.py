"""Lists the subpackages; setup.cfg's `find:` cannot follow the renamed top-level folders."""

from setuptools import find_packages, setup

FOLDERS = {
    "edbench_datasets": "edbench_datasets",
    "edbench_builders": "builders",
    "edbench_baselines": "baselines",
    "edbench_leaderboard": "leaderboard",
}

setup(
    packages=[
        *FOLDERS,
        *(f"{name}.{sub}" for name, folder in FOLDERS.items() for sub in find_packages(folder)),
    ]
)
