import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import ndimage
from scipy.spatial.transform import Rotation

import tomolens as tl
from tomolens.core.arrays import thicken
from tomolens.core.geometry import Geometry
from tomolens.core.volumes import block_around, carry_region, on_grid
from tomolens.models.tiling import UNSEARCHED_LOGIT, peaks, search

SLOPE = np.array([3.0, -2.0, 1.0])
seeds = st.integers(0, 2**32 - 1)


def ramp(seed):
    """A scan in any orientation, whose values are a linear function of the position in the patient."""
    rng = np.random.default_rng(seed)
    affine = np.eye(4)
    turn = Rotation.from_rotvec(rng.normal(0, 0.1, 3)).as_matrix()
    affine[:3, :3] = turn @ np.eye(3)[rng.permutation(3)] * rng.choice([-1, 1], 3) * rng.uniform(0.7, 2.5, 3)
    affine[:3, 3] = rng.uniform(-30, 30, 3)
    geometry = Geometry.from_affine(tuple(rng.integers(20, 28, 3).tolist()), affine, space="LPS")
    return tl.Scan(geometry, (positions(geometry) @ SLOPE).astype(np.float32))


def positions(geometry):
    return geometry.to_patient(np.moveaxis(np.indices(geometry.shape), 0, -1))


@given(seeds)
def test_a_grid_keeps_values_at_their_places_and_runs_to_the_head_the_back_and_the_left(seed):
    grid = on_grid(ramp(seed), (1.5, 1.0, 1.0))
    inner = (slice(3, -3),) * 3
    assert np.abs(grid.hu - positions(grid.geometry) @ SLOPE)[inner].max() < 0.6
    assert (np.diag(grid.geometry.affine[2::-1, :3]) > 0.75 * np.array([1.5, 1, 1])).all()


@given(seeds)
def test_a_block_lies_about_its_centre(seed):
    scan = ramp(seed)
    centre = scan.geometry.to_patient([10.2, 9.7, 10.0])
    block = block_around(scan, centre, (4, 6, 6), (1.0, 0.5, 0.5))
    assert np.allclose(block.hu, positions(block.geometry) @ SLOPE, atol=1e-2)
    assert np.allclose(positions(block.geometry).mean((0, 1, 2)), centre)


@given(seeds)
def test_a_ball_is_carried_back_to_the_scans_own_voxels(seed):
    scan = ramp(seed)
    grid, centre = on_grid(scan, (1.0, 1.0, 1.0)).geometry, scan.geometry.to_patient([10, 10, 10])
    region = carry_region(
        5 - np.linalg.norm(positions(grid) - centre, axis=-1), (0, 0, 0), grid, scan.geometry, 0
    )
    distances = np.linalg.norm(positions(scan.geometry) - centre, axis=-1)
    assert (distances < 4.8).sum() <= region.inside.sum() <= (distances < 5.01).sum()
    assert distances[region.box][region.inside].max() < 5.01


def test_a_scan_larger_than_a_body_is_refused():
    with pytest.raises(tl.TomolensError, match="Check its spacing"):
        on_grid(tl.Scan.from_array(np.zeros((8, 8, 8)), (900, 900, 900)), (1, 1, 1))


@given(seeds)
def test_a_search_in_tiles_equals_one_pass(seed):
    rng = np.random.default_rng(seed)
    hu = rng.standard_normal(rng.integers(9, 30, 3)).astype(np.float32)
    wanted = rng.random(hu.shape) < 0.01

    def network(block):
        assert not any(side % 4 for side in block.shape[1:])
        return ndimage.uniform_filter(block, (1, 3, 3, 3), mode="nearest")

    expected = np.where(wanted, ndimage.uniform_filter(hu, 3, mode="nearest"), UNSEARCHED_LOGIT)
    assert np.allclose(search(network, hu, wanted, 4, 2, (8, 8, 8)), expected, atol=1e-5)


def test_peaks_come_best_first_and_apart():
    logits = np.full((9, 9, 30), -9, np.float32)
    logits[4, 4, [3, 6, 20, 28]] = 2, 1, 5, -4
    assert peaks(logits, (1, 1, 1), -3, 5, 10).tolist() == [[4, 4, 20], [4, 4, 3]]


def test_thick_slices_keep_the_mean_and_lower_a_thin_peak():
    hu = np.zeros((21, 1, 1), np.float32)
    hu[10] = 300
    thick = thicken(hu, 3, 1 / 3)
    assert thick.sum() == pytest.approx(300) and thick.max() == pytest.approx(100)
