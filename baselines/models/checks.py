"""Checks of an architecture, which a user can change with `--set`."""

from edbench_datasets.errors import InputError


def require_at_least(lowest: float, **settings: float) -> None:
    for name, value in settings.items():
        if not value >= lowest:
            raise InputError(f"must be at least {lowest}, not {value}", record=f"setting {name}")


def require_fraction(**settings: float) -> None:
    for name, value in settings.items():
        if not 0 <= value < 1:
            raise InputError(f"must be at least 0 and below 1, not {value}", record=f"setting {name}")
