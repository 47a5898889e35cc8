import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from edbench_datasets.density.cloud import Cloud
from edbench_datasets.density.grid import Grid


@st.composite
def lattice_clouds(draw):
    """In grid order. The densities are the voxels' numbers."""
    rng = np.random.default_rng(draw(st.integers(0, 1000)))
    grid = Grid(rng.normal(0, 20, 3), 0.4, (9, 7, 12))
    voxels = np.sort(rng.choice(grid.n_voxels, draw(st.sampled_from([0, 1, 2, 40, 64, 500])), replace=False))
    return Cloud(grid.points(voxels).astype(np.float32), voxels.astype(np.float32), grid)


@given(lattice_clouds(), st.integers(0, 80))
def test_each_sampled_point_is_the_farthest_from_those_before(cloud, n):
    ordered = cloud.farthest_first(n)
    np.testing.assert_array_equal(ordered.in_grid_order().points, cloud.points)
    nearest = np.full(len(cloud), np.inf)
    for place, point in enumerate(ordered.points[:n]):
        assert nearest[place] >= nearest.max() - 1e-4
        nearest = np.minimum(nearest, np.linalg.norm(ordered.points - point, axis=1))
    assert (np.diff(ordered.density[n:]) > 0).all()


@given(lattice_clouds())
def test_the_sample_ignores_order_translation_and_its_own_length(cloud):
    order = np.random.default_rng(0).permutation(len(cloud))
    moved = Cloud(cloud.points[order] + np.float32(31.7), cloud.density[order], cloud.grid)
    expected = cloud.farthest_first(100).density[:30]
    np.testing.assert_array_equal(moved.farthest_first(30).density[:30], expected)


def test_a_cloud_without_its_grid_gets_the_same_order(water):
    cloud = water.cloud(0.01)
    bare = Cloud(cloud.points[::-1], cloud.density[::-1])
    np.testing.assert_array_equal(bare.farthest_first(500).points, cloud.farthest_first(500).points)


def test_scattered_and_repeated_points_are_all_kept():
    points = np.random.default_rng(0).normal(size=(100, 3)).astype(np.float32).repeat(2, axis=0)
    cloud = Cloud(points, np.arange(200, dtype=np.float32)).farthest_first()
    assert sorted(cloud.density) == list(range(200))
    assert len(np.unique(cloud.points[:100], axis=0)) == 100
