"""From the authors' files to a release."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np

from ...errors import InputError
from ...release.fingerprint import ContentHash
from ...release.reader import Release
from ...tasks.metals import METAL_TASKS, OUT_OF_FOLD
from ..destination import Destination, check_importable, importing_into
from ..listing import index_table
from . import pinned
from .reading import LAYOUTS, PARAMETERS_NAME, Dataset, Files, read_dataset
from .twins import TOLERANCE_ANGSTROM, twins

_CREDIT = (
    "From Y. Cho, K. R. Briling, Y. Calvino Alonso, R. Laplaza and C. Corminboeuf, Digital Discovery, "
    f"DOI 10.1039/D5DD00571J, and github.com/{pinned.DATA_REPOSITORY}. Cite them for this config."
)
_REMARKS = {
    "tm-gsspin": "`multiplicity` is the ground state's, which all but gives the sign of `splitting`: entries "
    "that use it rank in the track `ground-spin`.",
    "tm-photo": "Orbital energies are converted from Hartree to eV.",
    "octa-mk": "Every split keeps a complex's low- and high-spin rows together.",
    "octa-mk-splitting": "Geometry and `multiplicity` are the low-spin state's, whichever is preferred.",
}


def import_tmc(sources: Sequence[Path], folder: Path) -> Release:
    """Import each dataset that `sources` hold; with no sources, download all three."""
    check_importable(folder)
    if sources:
        files = Files(sources)
    else:
        with pinned.data_archive() as archive:
            files = Files([archive])
    configs = files.configs if sources else list(LAYOUTS)
    if not configs:
        tables = ", ".join(f"{layout.folder}/{layout.table}" for layout in LAYOUTS.values())
        raise InputError(f"holds none of {tables}", sources[0])
    datasets = {config: read_dataset(files, config) for config in configs}
    published = {
        config: checksum(dataset) == pinned.CHECKSUMS[config] for config, dataset in datasets.items()
    }
    if not sources and not all(published.values()):
        raise InputError("the download does not have the checksums of the pinned commit", pinned.data_url())
    if PARAMETERS_NAME in files:
        pinned.keep_parameters(*files[PARAMETERS_NAME])
    with importing_into(folder) as destination:
        for config, dataset in datasets.items():
            _add(destination, config, dataset, published[config])
        return destination.finish("mit" if all(published.values()) else "unknown")


def checksum(dataset: Dataset) -> str:
    """SHA-256 of the rows and folds as read, so that neither packing nor line ends matter."""
    content = ContentHash()
    rows = dataset.rows
    for scheme, tested in dataset.tested.items():
        rows = rows.append_column(scheme, [tested.astype(np.int8)])
    content.update(rows)
    return content.hexdigest()


def _add(destination: Destination, config: str, dataset: Dataset, published: bool) -> None:
    spec, ids = METAL_TASKS[config], dataset.rows["id"].to_pylist()
    schemes = {OUT_OF_FOLD: np.ones(len(ids), bool), **dataset.tested}
    splits = {scheme: np.where(tested, "test", "train").tolist() for scheme, tested in schemes.items()}
    destination.add(spec, index_table(ids, splits), lambda _: [dataset.rows])

    pairs = twins(dataset.rows, np.argmax([dataset.tested[scheme] for scheme in spec.folds], axis=0))
    rule = f"same formula, charge and multiplicity; sorted metal-atom distances within {TOLERANCE_ANGSTROM} Å"
    sentences = [
        _CREDIT if published else "Its rows or folds differ from those that Cho et al. published.",
        _REMARKS[config],
        f"{len(set().union(*pairs)):,} rows have a near-duplicate in another fold ({rule}).",
        *(
            ["The pairs: " + ", ".join(f"`{first}`/`{second}`" for first, second in pairs) + "."]
            if pairs
            else []
        ),
    ]
    record = {"source": "tmc", "commit": pinned.DATA_COMMIT if published else None}
    destination.describe(config, record, sentences)
