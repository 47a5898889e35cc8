"""Errors that a user can act on. The command line prints them as one line."""

from collections.abc import Iterable, Sequence
from difflib import get_close_matches
from os import PathLike


class EDBenchError(Exception):
    """A fault with its cause and, where known, the file and record that hold it."""

    def __init__(self, cause: str, file: str | PathLike[str] | None = None, record: str | None = None):
        # All three go to the base class so that the error survives pickling between workers.
        super().__init__(cause, file, record)
        self.cause, self.file, self.record = cause, file, record

    def __str__(self) -> str:
        return ": ".join(str(part) for part in (self.file, self.record, self.cause) if part)


class InputError(EDBenchError, ValueError):
    """A file, record or argument that cannot be used as it is."""


def unknown_name(what: str, name: str, choices: Iterable[str]) -> InputError:
    """The error for a name that is not among `choices`, with the nearest one suggested."""
    known = list(choices)
    nearest = get_close_matches(name.lower(), known, n=1)
    hint = f"did you mean {nearest[0]!r}? " if nearest else ""
    return InputError(f"unknown {what} {name!r}; {hint}choose from {', '.join(known) or '(none)'}")


def first_few(offenders: Sequence[object], limit: int = 5) -> str:
    """`'a', 'b' and 12 more`, for messages about many records."""
    shown = ", ".join(repr(offender)[:80] for offender in offenders[:limit])
    return f"{shown} and {len(offenders) - limit:,} more" if len(offenders) > limit else shown
