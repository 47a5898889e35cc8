"""Checking a release's files against its manifest."""

import re

from ..errors import InputError
from ..progress import progress
from .manifest import CARD_NAME
from .reader import Release

_SHARD_PATH = re.compile(r"(?m)^ +- ([\w.-]+/[\w.-]+-[0-9a-f]{12}\.(?:parquet|arrow))$")


def faults(release: Release, *, allow_edited_card: bool = False) -> list[str]:
    """One line for each file that is missing or altered."""
    found, names = [], list(release.manifest.files)
    if allow_edited_card and release.file(CARD_NAME).is_file():
        names = [name for name in names if name != CARD_NAME]
        # Stock `datasets` finds the shards through the card, so one from an earlier build would break it.
        listed = _SHARD_PATH.findall(release.file(CARD_NAME).read_text("utf-8", "replace"))
        if stale := [path for path in listed if path not in release.manifest.files]:
            found.append(f"{CARD_NAME}: lists {stale[0]}, which is not in this release")
    with progress(f"Verifying {release.name}", len(names), transient=True) as advance:
        for name in names:
            try:
                release.intact_file(name)
            except InputError as error:
                found.append(f"{name}: {error.cause}")
            advance(1)
    return found
