"""The one progress bar. It draws on standard error, which keeps standard output for results."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager

from rich.console import Console
from rich.progress import BarColumn, MofNCompleteColumn, Progress, TextColumn, TimeRemainingColumn


@contextmanager
def progress(
    description: str, total: int | None, completed: int = 0, *, transient: bool = False
) -> Iterator[Callable[[int], None]]:
    """Show a bar and yield the function that advances it by a number of steps.

    A `transient` bar is erased when done, and never reaches a log.
    """
    columns = (
        TextColumn("{task.description}", markup=False),
        BarColumn(),
        MofNCompleteColumn(),
        TimeRemainingColumn(elapsed_when_finished=True),
    )
    console = Console(stderr=True)
    with Progress(
        *columns,
        console=console,
        refresh_per_second=2,
        redirect_stdout=False,
        transient=transient,
        disable=transient and not console.is_interactive,
    ) as bar:
        task = bar.add_task(description, total=total, completed=completed)
        yield lambda steps: bar.advance(task, steps)
