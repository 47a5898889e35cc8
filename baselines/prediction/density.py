"""Predicted densities from Python."""

from os import PathLike

from edbench_datasets.density.grid import PADDING, SPACING, Field
from edbench_datasets.errors import InputError
from edbench_datasets.molecules.molecule import Molecule

from ..run import Run
from .applying import density_field
from .reading import Reader


class DensityPredictor:
    """A run on `ed5-edp`, loaded once. By default it is the EDNet that ships with this package."""

    def __init__(self, run: str | PathLike[str] = "ednet"):
        trained = Run(run)
        if trained.plan.origin.spec.kind != "field":
            raise InputError(f"was trained on {trained.plan.origin.config}, so it predicts no densities", run)
        self._reader = Reader(trained.load(), trained.result)

    def __call__(self, molecule: Molecule, spacing: float = SPACING, padding: float = PADDING) -> Field:
        """The density on Psi4's cube grid, as `Wavefunction.density_grid` gives it."""
        if cause := self._reader.unknown_elements(molecule):
            raise InputError(cause, record=molecule.id)
        return density_field(self._reader.estimator, molecule, spacing, padding)
