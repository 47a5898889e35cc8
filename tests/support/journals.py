"""Looking into a build that may still be running."""

from edbench_builders.journal import open_journal


def finished_ids(folder):
    with open_journal(folder) as journal:
        return [row["id"] for row in journal.rows()]
