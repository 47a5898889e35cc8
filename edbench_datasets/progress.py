"""The one progress bar. It draws on standard error, which keeps standard output for results."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager

from rich.console import Console
from rich.progress import BarColumn, MofNCompleteColumn, Progress, TextColumn, TimeRemainingColumn


@contextmanager
def progress(description: str, total: int | None, completed: int = 0) -> Iterator[Callable[[int], None]]:
    """Show a bar and yield the function that advances it by a number of steps."""
    columns = (
        TextColumn("{task.description}", markup=False),
        BarColumn(),
        MofNCompleteColumn(),
        TimeRemainingColumn(elapsed_when_finished=True),
    )
    with Progress(*columns, console=Console(stderr=True), refresh_per_second=2, redirect_stdout=False) as bar:
        task = bar.add_task(description, total=total, completed=completed)
        yield lambda steps: bar.advance(task, steps)
