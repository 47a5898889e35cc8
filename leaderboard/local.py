"""Submitting straight to a board's folder. This needs no server, and none of the `leaderboard` extra."""

from collections.abc import Sequence
from pathlib import Path

from edbench_datasets.locate import open_release
from edbench_datasets.scoring.predictions import Predictions
from edbench_datasets.scoring.submission import Receipt, Submission

from .access import LOCAL_USER
from .service import Leaderboard
from .store import Store, default_folder


def submit(
    submission: Submission, runs: Sequence[Predictions], release: str, folder: Path | None = None
) -> list[Receipt]:
    opened = open_release(release, config=submission.config)
    leaderboard = Leaderboard(opened, Store(folder or default_folder()), show_archive=True)
    return leaderboard.submit(submission, runs, LOCAL_USER)
