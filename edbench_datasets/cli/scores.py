"""Commands about predictions."""

from pathlib import Path
from typing import Annotated

import typer

from ..errors import InputError
from .options import ConfigArgument, JsonOption, ReleaseOption, SchemeOption, ThresholdOption

_Check = Annotated[bool, typer.Option("--check", help="Only check the ids, columns and values.")]


def score(
    config: ConfigArgument,
    predictions: Annotated[Path, typer.Argument(help="A CSV or Parquet file, keyed by id.")],
    release: ReleaseOption = "edbench",
    threshold: ThresholdOption = None,
    split_scheme: SchemeOption = None,
    split: Annotated[str, typer.Option(help="The split that was predicted.")] = "test",
    as_json: JsonOption = False,
    check: _Check = False,
    template: Annotated[
        bool, typer.Option("--template", help="Create PREDICTIONS, with every id and zeros to replace.")
    ] = False,
) -> None:
    """Score a predictions file."""
    from ..locate import open_release
    from ..scoring import scorer
    from ..scoring.predictions import Questions

    if template == predictions.exists():
        raise InputError(
            "exists, and a template would replace it" if template else "no such file", predictions
        )
    opened = open_release(release, config=config)
    view = opened.view(config, split_scheme, threshold)
    if not (template or check):
        report = scorer.score(view, opened.table(view, split, scorer.truth_columns(view.spec)), predictions)
        print(report.to_json() if as_json else report)
        return
    questions = Questions(view.spec, opened.table(view, split, Questions.columns(view.spec)))
    if template:
        questions.write_template(predictions)
    else:
        questions.read(predictions)
    state = "a template" if template else "valid"
    print(f"{predictions} is {state} for the {len(questions.ids):,} {split} rows of {config} in {opened!r}.")
