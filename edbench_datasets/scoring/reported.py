"""The results that Xiang et al. report (arXiv:2505.09262, Tables 6 to 11), on their published data.

Each is a mean and a standard deviation, here in the labels' own units and as fractions, not percentages.
"""

from dataclasses import dataclass

from ..release.origin import Origin
from ..release.reader import Release
from ..tasks.catalogue import DIPOLE_LABELS, ENERGY_LABELS, LEVEL_LABELS
from ..tasks.kinds.retrieval import DIRECTIONS, TOP


@dataclass(frozen=True)
class Reported:
    """Attributes:
    model: its name for `edbench train`.
    metrics: (mean, standard deviation). An average that the paper leaves to the reader has no deviation.
    caveat: why the figures are not strictly comparable with ours on the same data; empty if they are.
    """

    table: int
    model: str
    title: str
    config: str
    track: str
    threshold: float | None
    metrics: dict[str, tuple[float, float | None]]
    caveat: str = ""

    @property
    def comparable(self) -> bool:
        return not self.caveat

    @property
    def place(self) -> str:
        return f"Table {self.table}"

    def measured_on(self, release: Release, view: Origin) -> bool:
        """Whether `view` is the authors' own split, from files that were fetched by their DOI."""
        record = release.manifest.provenance.get("imports", {}).get(self.config, {})
        same = (view.config, view.scheme, view.threshold) == (self.config, "scaffold", self.threshold)
        return same and "doi" in record


_TITLES = {
    "pointvector": "PointVector",
    "x3d": "X-3D",
    "geoformer": "GeoFormer",
    "equiformer-v2": "EquiformerV2",
    "hgegnn": "HGEGNN",
}
# Per table: its config, its track, and its columns with the factor by which the paper multiplies them.
_TABLES = {
    6: ("ed5-ec", "density", {f"mae_{name}": 1 for name in ENERGY_LABELS}),
    7: ("ed5-oe", "density", {f"mae_{name}": 100 for name in LEVEL_LABELS}),
    8: ("ed5-mm", "density", {f"mae_{name}": 1 for name in DIPOLE_LABELS}),
    9: ("ed5-ocs", "density", dict.fromkeys(["accuracy", "roc_auc", "aupr", "f1"], 100)),
    10: ("ed5-mer", "both", {f"top{k}_{direction}": 100 for direction in DIRECTIONS for k in TOP}),
    11: ("ed5-edp", "structure", {"mae": 1, "pearson": 100, "spearman": 100}),
}
_CAVEATS = {
    10: "Not strictly comparable: the paper's candidate pools may be short.",
    11: "Not strictly comparable: the paper's figures count dummy nodes as well as density points.",
}
# Table, model, threshold, and the cells as printed.
_ROWS = """\
6 pointvector 0.05 243.49±74.72 325.65±160.17 858.77±496.74 389.24±217.51 17.54±10.85 243.49±74.73
6 x3d 0.05 190.77±1.98 109.21±2.82 369.88±1.34 150.05±0.27 8.13±0.51 190.77±1.98
7 pointvector 0.05 1.73±0.01 1.68±0.01 1.92±0.01 3.08±0.05 2.86±0.05 3.05±0.02 3.01±0.02
7 x3d 0.05 1.75±0.02 1.72±0.02 1.98±0.00 3.21±0.01 3.02±0.02 3.25±0.04 3.20±0.03
8 pointvector 0.05 0.9123±0.0203 0.9605±0.0053 0.754±0.0068 0.7397±0.0467
8 x3d 0.05 0.8818±0.0010 0.9427±0.0008 0.7416±0.0023 0.6820±0.0005
9 pointvector 0.05 55.57±2.14 55.97±5.17 57.62±3.91 66.96±2.08
9 x3d 0.05 57.65±0.18 60.48±0.38 61.54±0.31 61.41±1.02
10 geoformer+pointvector 0.05 17.67±2.10 46.09±4.53 67.63±5.92 27.01±1.69 59.02±2.49 77.42±3.01
10 geoformer+x3d 0.05 68.32±3.70 92.18±2.41 97.31±1.29 70.01±2.93 92.08±2.01 97.17±0.92
10 equiformer-v2+pointvector 0.05 10.24±1.28 32.47±2.69 53.42±2.67 22.18±0.64 54.61±2.89 76.83±2.90
10 equiformer-v2+x3d 0.05 78.71±0.69 94.78±0.40 98.13±0.07 78.36±0.65 94.19±0.14 97.74±0.29
11 hgegnn 0.1 0.3362±0.2900 81.0±8.1 56.4±13.7
11 hgegnn 0.15 0.0463±0.0157 98.0±6.3 87.0±2.7
11 hgegnn 0.2 0.0448±0.0133 99.2±0.8 91.0±9.1"""


def _reported(line: str) -> Reported:
    number, model, threshold, *cells = line.split()
    config, track, columns = _TABLES[int(number)]
    printed = {}
    for (name, factor), cell in zip(columns.items(), cells, strict=True):
        mean, deviation = (round(float(part) / factor, 6) for part in cell.split("±"))
        printed[name] = (mean, deviation)
    averages: dict[str, tuple[float, float | None]] = {}
    for name in ("mae", *(f"top{k}" for k in TOP)):
        if parts := [mean for metric, (mean, _) in printed.items() if metric.startswith(f"{name}_")]:
            averages[name] = (sum(parts) / len(parts), None)
    title = " + ".join(_TITLES[part] for part in model.split("+"))
    caveat = _CAVEATS.get(int(number), "")
    return Reported(
        int(number), model, title, config, track, float(threshold), {**averages, **printed}, caveat
    )


REPORTED = tuple(map(_reported, _ROWS.splitlines()))
