"""Leaderboards for tests: predictions of a chosen quality, and real servers on loopback."""

import re
import subprocess
import sys
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from edbench_datasets.release.reader import Release
from edbench_datasets.release.schema import with_columns
from edbench_datasets.release.shards import read_shards
from edbench_datasets.release.writer import ReleaseWriter
from edbench_datasets.scoring.submission import About, Submission
from edbench_datasets.tasks.kinds.retrieval import DIRECTIONS


def mostly_test(source, folder):
    """A copy of a release whose training split is its test split, and the other way round."""
    source, writer = Release(source), ReleaseWriter(folder)
    writer.add_corpus(source.rows(source.view("corpus"), "full"))
    swapped = {"train": "test", "test": "train", "validation": "validation"}

    def swap(index):
        return with_columns(index, {"split": pa.array(map(swapped.get, index["split"].to_pylist()))})

    writer.add_pretrain(swap(source.index("ed5-edp")).filter(pc.field("split") == "train"))
    for config, spec in source.tasks.items():
        rows_of = partial(read_shards, [source.file(path) for path in source.shards(config)])
        writer.add_task_rows(spec, swap(source.index(config)), rows_of)
    return writer.finish({})


def noisy_answers(scorer, noise, seed=0):
    """Predictions that are perfect at `noise` 0."""
    answers, kind = scorer.answers, scorer.spec.kind
    if kind == "retrieval":
        places = np.arange(len(answers["row"]))
        perfect = {way: np.isin(places, answers[way]).astype(float) for way in DIRECTIONS}
    elif kind == "classification":
        perfect = {"open_shell": answers["true"]}
    else:
        perfect = {name: answers[name] for name in scorer.spec.label_names}
    rng = np.random.default_rng(seed)
    noisy = {name: values + rng.normal(0, noise, len(values)) for name, values in perfect.items()}
    return scorer.questions.table({name: values.clip(*scorer.kind.bounds) for name, values in noisy.items()})


def submission(config, name="model", track=None, about=None, **fields):
    track = track or ("density" if config in ("ed5-ec", "ed5-oe", "ed5-mm", "ed5-ocs") else None)
    return Submission(config=config, about=About(name=name, track=track, **about or {}), **fields)


@dataclass
class Server:
    url: str
    process: subprocess.Popen


@contextmanager
def running(*arguments, **options):
    """A Python process that prints the address at which it serves a leaderboard."""
    command = [sys.executable, *map(str, arguments)]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True, **options) as process:
        try:
            found = re.search(r"http://127\.0\.0\.1:\d+", process.stdout.readline())
            assert found, "the server did not start"
            yield Server(found[0], process)
        finally:
            process.kill()


def serving(release, data, *options):
    command = ["leaderboard", "--release", release, "--data", data, "--port", 0, *options]
    return running("-m", "edbench_datasets", *command)
