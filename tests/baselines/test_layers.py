import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from scipy.spatial.transform import Rotation
from scipy.special import sph_harm_y
from torch.nn.functional import normalize
from torch.testing import assert_close

from edbench_baselines.layers.search import first_within, nearest
from edbench_baselines.layers.spherical import edge_frames, harmonics, sphere_grid, wigner_matrices

DIRECTIONS = normalize(torch.from_numpy(np.random.default_rng(0).normal(size=(20, 3))), dim=1)
# A small lattice has ties and repeated points in plenty.
VOXELS = st.lists(st.tuples(*[st.integers(0, 3)] * 3), min_size=1, max_size=60).map(torch.tensor)


def test_harmonics_match_scipy():
    x, y, z = DIRECTIONS.numpy().T
    expected = []
    for degree in range(5):
        for order in range(-degree, degree + 1):
            value = (-1) ** abs(order) * sph_harm_y(degree, abs(order), np.arccos(z), np.arctan2(y, x))
            expected.append((value.imag if order < 0 else value.real) * (np.sqrt(2) if order else 1))
    assert_close(harmonics(DIRECTIONS, 4), torch.from_numpy(np.stack(expected, 1)))


@pytest.mark.parametrize("max_degree", [1, 2, 4, 6])
def test_wigner_matrices_rotate_harmonics(max_degree):
    rotations = torch.from_numpy(Rotation.random(5, rng=0).as_matrix())
    rotated = harmonics(DIRECTIONS, max_degree) @ wigner_matrices(rotations, max_degree).mT
    assert_close(rotated, harmonics(DIRECTIONS @ rotations.mT, max_degree), rtol=0, atol=1e-12)


@pytest.mark.parametrize("random_roll", [False, True])
def test_edge_frames_are_rotations_onto_z(random_roll):
    identity = torch.eye(3, dtype=torch.float64)
    directions = torch.cat([DIRECTIONS, identity, -identity])
    frames = edge_frames(2.5 * directions, random_roll=random_roll)
    assert_close((frames @ directions[..., None])[..., 0], identity[2].expand(26, 3))
    assert_close(frames @ frames.mT, identity.expand(26, 3, 3))
    assert (frames.det() > 0).all()


@pytest.mark.parametrize(("max_degree", "resolution"), [(2, 5), (2, 6), (4, 18)])
def test_the_sphere_grid_loses_nothing(max_degree, resolution):
    to_grid, from_grid = sphere_grid(max_degree, resolution)
    assert_close(from_grid @ to_grid, torch.eye((max_degree + 1) ** 2, dtype=torch.float64))


def placed(voxels):
    return 0.4 * voxels + 7.31


def squares(queries, points):
    return (queries[:, None] - points).square().sum(2).tolist()


def rows(table):
    return [[entry - 1 for entry in row if entry] for row in table.tolist()]


@given(VOXELS, VOXELS, st.integers(1, 9))
def test_nearest_breaks_lattice_ties_by_order(queries, points, limit):
    expected = [np.argsort(row, kind="stable")[:limit].tolist() for row in squares(queries, points)]
    assert rows(nearest(placed(queries), placed(points), limit)) == expected


@given(VOXELS, st.integers(1, 9))
def test_a_point_is_not_among_its_own_nearest(points, limit):
    orders = np.argsort(squares(points, points), kind="stable")
    expected = [order[order != own][:limit].tolist() for own, order in enumerate(orders)]
    assert rows(nearest(placed(points), None, limit)) == expected


@given(VOXELS, st.integers(0, 6), st.integers(1, 9))
def test_a_ball_keeps_its_first_points(points, shell, limit):
    expected = [
        np.flatnonzero(np.array(row) <= shell)[:limit].tolist() for row in squares(points[:5], points)
    ]
    assert (
        rows(first_within(placed(points[:5]), placed(points), 0.4 * (shell + 0.5) ** 0.5, limit)) == expected
    )
