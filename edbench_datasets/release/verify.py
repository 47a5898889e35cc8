"""Checking a release's files against its manifest."""

from ..progress import progress
from .manifest import file_entry
from .reader import Release


def faults(release: Release) -> list[str]:
    """One line for each file that is missing or altered."""
    found = []
    files = release.manifest.files
    with progress(f"Verifying {release.name}", len(files), transient=True) as advance:
        for name, expected in files.items():
            path = release.file(name)
            if not path.is_file():
                found.append(f"{name}: missing")
            elif file_entry(path) != expected:
                found.append(f"{name}: altered (its SHA-256 is not the manifest's)")
            advance(1)
    for config, entry in release.manifest.configs.items():
        used = [*release.shards(config), *filter(None, [entry.index])]
        found += [f"{name}: used by {config} but has no checksum" for name in used if name not in files]
    return found
