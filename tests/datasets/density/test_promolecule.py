import numpy as np
import pytest

from edbench_builders.free_atoms import free_atom
from edbench_datasets import EDBenchError
from edbench_datasets.density.promolecule import free_atoms, promolecule_density

RADII = np.geomspace(1e-4, 6, 50)


def test_every_free_atom_is_neutral_and_spherical():
    assert list(free_atoms()) == list(range(1, 37))
    for element, atom in free_atoms().items():
        assert atom.electron_count() == pytest.approx(element, abs=1e-4)
        along_z, askew = (atom.density(np.outer(RADII, way)) for way in ([0, 0, 1], [0.48, 0.6, -0.64]))
        np.testing.assert_allclose(askew, along_z, rtol=1e-3, atol=1e-6)


@pytest.mark.parametrize("element", [6, pytest.param(26, marks=pytest.mark.slow)])
def test_the_shipped_atoms_are_those_that_the_builder_computes(element):
    points = np.outer(RADII, [0, 0, 1])
    shipped = free_atoms()[element].density(points)
    np.testing.assert_allclose(free_atom(element).density(points), shipped, rtol=1e-3, atol=1e-6)


def test_the_promolecule_is_the_sum_of_its_atoms():
    rng = np.random.default_rng(0)
    elements, positions = [1, 8, 1, 16, 35], rng.normal(50, 2, (5, 3))
    points = np.vstack([positions, rng.normal(50, 3, (2000, 3)), [[1e4, 0, 0]]])
    exact = sum(free_atoms()[z].density(points - at) for z, at in zip(elements, positions, strict=True))
    np.testing.assert_allclose(promolecule_density(elements, positions, points), exact, rtol=1e-4, atol=1e-9)


def test_an_element_past_krypton_is_refused():
    with pytest.raises(EDBenchError, match="H to Kr"):
        promolecule_density([53], [[0, 0, 0]], [[0, 0, 1]])
