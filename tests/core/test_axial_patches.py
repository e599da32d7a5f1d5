import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from tomolens.core.geometry import Geometry
from tomolens.core.scan import Scan
from tomolens.tasks.nodules.axial_patches import AxialPatch


def ramp_scan(order, signs, spacing_mm):
    """Each voxel holds 3x + 7y of its own position, whichever way the axes lie."""
    affine = np.eye(4)
    affine[:3, :3] = np.eye(3)[:, order] * signs * spacing_mm
    affine[:3, 3] = -affine[:3, :3] @ [20, 20, 20]
    geometry = Geometry.from_affine((41, 41, 41), affine, space="LPS")
    positions_mm = geometry.to_patient(np.moveaxis(np.indices(geometry.shape), 0, -1))
    return Scan(geometry, (positions_mm @ [3, 7, 0]).astype(np.float32))


@given(
    st.permutations(range(3)),
    st.tuples(*[st.sampled_from([-1, 1])] * 3),
    st.tuples(*[st.floats(0.6, 2)] * 3),
    st.tuples(*[st.floats(-3, 3)] * 3),
)
def test_a_view_is_the_same_anatomy_however_the_scan_is_stored(order, signs, spacing_mm, point):
    view = AxialPatch.cut(ramp_scan(order, signs, spacing_mm), point, 4).view(8, 0.75)
    offsets_mm = (np.arange(8) - 3.5) * 0.75
    assert view == pytest.approx(3 * (point[0] + offsets_mm) + 7 * (point[1] + offsets_mm[:, None]), abs=0.01)


def test_it_takes_the_nearest_slice_and_blends_none():
    scan = Scan.from_array(np.arange(3)[:, None, None] * np.full((20, 20), 100), (5, 1, 1))
    assert AxialPatch.cut(scan, (10, 10, 7), 3).hu == pytest.approx(100)


def test_padding_and_the_outside_are_air():
    hu = np.zeros((1, 20, 20))
    hu[:, :, :3] = -3024
    patch = AxialPatch.cut(Scan.from_array(hu, (1, 1, 1)), (3, 10, 0), 6)
    assert patch.hu[:, :7].min() >= -1024 and patch.hu[:, :7].max() <= -1000 and not patch.hu[:, 7:].any()


def test_a_frame_keeps_the_centre():
    patch = AxialPatch(np.random.default_rng(0).normal(size=(40, 40)), np.array([18.5, 21.0]), 0.5)
    framed = patch.frame(np.array([[4.0, 5.0], [6.0, 30.0]]))
    assert framed.margins_mm == pytest.approx(np.array([[4, 5], [6, 9]]), abs=0.25)
    assert framed.view(8, 0.75) == pytest.approx(patch.view(8, 0.75))
