import argparse
from pathlib import Path

import pyarrow as pa

from edbench_datasets.molecules.readers import read_records
from edbench_datasets.release.schema import CORPUS, CORPUS_SPLIT

from ..building import build
from ..engines.base import Limits
from ..engines.fast import FastEngine
from ..finishing import Sampling
from ..recipe import Recipe
from ..running.calculation import Job
from ..running.cluster import Workers
from ..sampling import MAX_MOLECULES
from .molecules import MOLECULES, write_mini_molecules
from .packing import pack

_AUDITED = 20
_MEMORY_BYTES = 5 * 10**9


def main() -> None:
    parser = argparse.ArgumentParser(description="Compute the bundled release. Running it again resumes.")
    parser.add_argument("work", type=Path, help="a folder for the molecules and their build")
    parser.add_argument("destination", type=Path, help="the folder of the packed release")
    parser.add_argument("--workers", type=int)
    parser.add_argument("--limit", type=int, default=MOLECULES, help="compute only the first molecules drawn")
    options = parser.parse_args()

    molecules = options.work / "molecules.sdf"
    if not molecules.exists():
        write_mini_molecules(molecules)
    release = build(
        read_records(molecules, limit=options.limit),
        options.work / "build",
        Job(FastEngine(), Recipe(), Limits(_MEMORY_BYTES)),
        Workers(options.workers, None),
        # Only this build's corpus is used, so it need not write large tasks.
        Sampling(max_molecules=20),
        n_audited=_AUDITED,
    )
    corpus = pa.concat_tables(release.rows(release.view(CORPUS), CORPUS_SPLIT))
    provenance = {**release.manifest.provenance, "max_molecules": MAX_MOLECULES}
    computed = set(corpus["id"].to_pylist())
    ids = [record.id for record in read_records(molecules) if record.id in computed]
    print(pack(corpus, ids, provenance, options.destination))


if __name__ == "__main__":
    main()
