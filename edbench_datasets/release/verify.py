"""Checking a release's files against its manifest."""

from ..errors import InputError
from ..progress import progress
from .reader import Release


def faults(release: Release) -> list[str]:
    """One line for each file that is missing or altered."""
    found = []
    names = list(release.manifest.files)
    with progress(f"Verifying {release.name}", len(names), transient=True) as advance:
        for name in names:
            try:
                release.intact_file(name)
            except InputError as error:
                found.append(f"{name}: {error.cause}")
            advance(1)
    return found
