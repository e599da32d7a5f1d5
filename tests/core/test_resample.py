import itertools

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from tomolens.core.errors import TomolensError
from tomolens.core.geometry import Geometry
from tomolens.core.padding import PADDING_HU
from tomolens.core.resample import EvenStack, runs, transpose
from tomolens.core.scan import Scan


def stack(depths, thickness_mm=None, x_mm=0):
    positions = np.column_stack(np.broadcast_arrays(x_mm, 0, depths))
    return Geometry((4, 6), (0, 1, 0), (1, 0, 0), positions, thickness_mm)


def ramp(geometry):
    """Values that are a linear function of position, which interpolation must reproduce."""
    points = geometry.to_patient(np.moveaxis(np.indices(geometry.shape), 0, -1))
    return Scan(geometry, (points @ (1, 10, 3)).astype(np.float32))


@pytest.mark.parametrize("order", list(itertools.permutations(range(3))))
@pytest.mark.parametrize("slices", [1, 3])
def test_transposing_moves_no_voxel(order, slices):
    scan = ramp(stack(np.arange(slices) * 2, 2, x_mm=np.arange(slices) / 2))
    turned = transpose(scan, order)
    np.testing.assert_array_equal(turned.hu, scan.hu.transpose(order))
    np.testing.assert_allclose(turned.hu, ramp(turned.geometry).hu)
    assert transpose(turned, np.argsort(order)).geometry.matches(scan.geometry)


def test_an_uneven_scan_cannot_be_cut_another_way():
    with pytest.raises(TomolensError, match="unevenly"):
        transpose(ramp(stack([0, 1, 3])), (1, 0, 2))


@pytest.mark.parametrize(
    ("depths", "thickness_mm", "lengths"),
    [
        ([0], 2, [1]),
        ([0, 2, 6, 8], 2, [4]),
        ([0, 2, 4, 40, 42], 2, [3, 2]),
        ([0, 10, 20, 30], 1, [4]),
        ([0, 2.5, 5, 7.5, 10, 15, 20], 2.5, [7]),
        ([0, 14, 30, 90], 3, [1, 1, 1, 1]),
        ([0, 100], None, [1, 1]),
    ],
)
def test_runs_end_at_holes(depths, thickness_mm, lengths):
    assert list(map(len, runs(stack(depths, thickness_mm)))) == lengths


@given(st.lists(st.floats(1, 3), min_size=2, max_size=8), st.sampled_from([1, -1]))
def test_resampling_keeps_values_at_their_positions(gaps, direction):
    depths = direction * np.cumsum([0, *gaps])
    scan = ramp(stack(depths, x_mm=0.2 * depths))
    even = EvenStack(scan.geometry).resample(scan)
    assert even.geometry.is_regular
    np.testing.assert_allclose(even.hu, ramp(even.geometry).hu, atol=0.35)


@pytest.mark.parametrize("gap_mm", [0.625, 1.25, 2.0])
def test_slices_either_side_of_a_hole_are_copied_in_place(gap_mm):
    kept = [0, 162, 163, 164]
    scan = ramp(stack(np.array(kept) * gap_mm, gap_mm))
    even = EvenStack(scan.geometry).resample(scan)
    np.testing.assert_array_equal(even.hu[kept], scan.hu)
    assert (even.hu[1:162] == PADDING_HU).all()


def test_a_shifted_slice_is_brought_into_line():
    scan = ramp(stack([0, 1, 2], x_mm=[0, 1, 0]))
    even = EvenStack(scan.geometry).resample(scan)
    np.testing.assert_allclose(even.hu[:, :, 1:], ramp(even.geometry).hu[:, :, 1:])
    assert (even.hu[1, :, 0] == PADDING_HU).all()


def test_padding_is_not_blended_with_tissue():
    values = np.zeros((3, 4, 6), np.float32)
    values[2] = -3024
    scan = Scan(stack([0, 1, 3]), values)
    assert set(np.unique(EvenStack(scan.geometry).resample(scan).hu)) == {0, -3024}
