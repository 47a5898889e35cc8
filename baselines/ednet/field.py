"""From a structure to its density: the promolecule plus a predicted deformation."""

from collections.abc import Iterator
from pathlib import Path

import numpy as np
import pyarrow as pa
import torch

from edbench_datasets.arrays import Floats
from edbench_datasets.batches import Batch
from edbench_datasets.columns import list_column, row_arrays
from edbench_datasets.density.grid import Grid
from edbench_datasets.density.promolecule import promolecule_density
from edbench_datasets.locate import open_release
from edbench_datasets.progress import progress
from edbench_datasets.release.schema import CORPUS, with_columns

from ..training.estimator import NetworkEstimator
from ..training.inputs import Inputs
from ..training.network import Network
from .deformation import Deformation
from .electrons import describe, described, molecules_of

_VALIDATION_POINTS = 512
# Points below the threshold come from a grid this coarse, down to this density.
_OUTER_SPACING, _OUTER_DENSITY = 1.0, 1e-4


class DensityModel(NetworkEstimator):
    network = Deformation
    tracks, kinds = Deformation.tracks, Deformation.kinds

    def fit(self, train: pa.Table, validation: pa.Table, folder: Path) -> None:
        described([each for rows in (train, validation) for each in molecules_of(self._structures(rows))])
        random = np.random.default_rng(0)
        clouds = [
            (points[drawn], density[drawn])
            for points, density in _clouds(validation)
            for drawn in [random.permutation(len(points))[:_VALIDATION_POINTS]]
        ]
        super().fit(_deformations(train, self._widened(train)), _deformations(validation, clouds), folder)

    def predict(self, rows: pa.Table) -> pa.Table:
        deformations = row_arrays(super().predict(rows)["density"])
        densities = [
            np.maximum(free + change, 0)
            for free, change in zip(_promolecules(rows), deformations, strict=True)
        ]
        return pa.table({"id": rows["id"], "density": list_column(densities, np.float32)})

    def density_grid(self, molecule: pa.Table, grid: Grid) -> Floats:
        batch, network = self._structures(molecule), self.learner.network.eval()
        assert isinstance(network, Deformation)
        (atoms,) = molecules_of(batch)
        batch.extras = {name: torch.tensor(values[None]) for name, values in describe(atoms).items()}
        with torch.no_grad():
            expansions = network.expansions(batch.to(self.learner.device))
        density = promolecule_density(atoms.atomic_numbers, atoms.positions, grid.points()).reshape(
            grid.shape
        )
        for expansion in expansions:
            density += expansion.on_grid(grid)
        return density.clip(min=0)

    def _structures(self, rows: pa.Table) -> Batch:
        atoms = rows.select([name for name in rows.column_names if name not in ("points", "density")])
        return next(Inputs(atoms, self.task, self.settings, Network(1)).in_order(len(rows)))

    def _widened(self, train: pa.Table) -> list[tuple[Floats, Floats]]:
        """The clouds and, where the release has orbitals, points below the threshold, for whole grids."""
        clouds = dict(zip(train["id"].to_pylist(), _clouds(train), strict=True))
        release = open_release(self.origin.location or self.origin.release)
        if self.origin.threshold and CORPUS in release.configs:
            with progress("Adding outer points", len(clouds), transient=True) as advance:
                for name, wavefunction in release.wavefunctions(list(clouds)):
                    field = wavefunction.density_grid(_OUTER_SPACING)
                    density = field.values.ravel()
                    outer = np.flatnonzero((density > _OUTER_DENSITY) & (density < self.origin.threshold))
                    inner_points, inner_density = clouds[name]
                    clouds[name] = (
                        np.vstack([inner_points, field.points(outer)]),
                        np.r_[inner_density, density[outer]],
                    )
                    advance(1)
        return list(clouds.values())


def _clouds(rows: pa.Table) -> Iterator[tuple[Floats, Floats]]:
    return zip(row_arrays(rows["points"]), row_arrays(rows["density"]), strict=True)


def _promolecules(rows: pa.Table) -> Iterator[Floats]:
    return map(
        promolecule_density, *(row_arrays(rows[name]) for name in ("atomic_numbers", "positions", "points"))
    )


def _deformations(rows: pa.Table, clouds: list[tuple[Floats, Floats]]) -> pa.Table:
    """The rows with these clouds, less the promolecule."""
    rows = with_columns(rows, {"points": list_column([points for points, _ in clouds], np.float32)})
    changes = [density - free for (_, density), free in zip(clouds, _promolecules(rows), strict=True)]
    return with_columns(rows, {"density": list_column(changes, np.float32)})
