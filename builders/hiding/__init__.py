"""`edbench hide`: a public copy of a release whose test answers only a leaderboard holds."""

from pathlib import Path
from typing import Annotated

import typer

from edbench_datasets.cli.options import ReleaseArgument


def hide(
    release: ReleaseArgument,
    out: Annotated[Path, typer.Option(help="A new folder for the public copy.")],
    answers: Annotated[Path, typer.Option(help="A new file for the answers. Keep it private.")],
    track: Annotated[
        str, typer.Option(help="The inputs that test rows keep, for tasks with a choice of track.")
    ] = "density",
    config: Annotated[
        list[str] | None, typer.Option(help="Copy only this task; repeatable. Fewer tasks keep larger tests.")
    ] = None,
) -> None:
    """Copy a release without its test answers."""
    import shlex

    from edbench_datasets.locate import open_release
    from edbench_datasets.parallel import local_executor

    from .public import write_public_copy

    source = open_release(release)
    with local_executor() as executor:
        public = write_public_copy(source, out, answers, track, config, executor)
    print(f"Wrote release {public!r} to {out}, and its answers to {answers}")
    for name, spec in public.tasks.items():
        kept, had = (held.count(held.view(name), "test") for held in (public, source))
        print(f"  {name}: {kept:,} of {had:,} test molecules, track {spec.track(None)}")
    for name, reason in public.manifest.skipped.items():
        print(f"  {name} was skipped: {reason}")
    command = shlex.join(["edbench", "leaderboard", "--release", str(out), "--answers", str(answers)])
    print(f"Keep the answers and the original release private. Serve the board with: {command}")
