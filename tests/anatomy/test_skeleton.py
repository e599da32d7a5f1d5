import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import ndimage

import tomolens as tl
from tests.spines import LYTIC_MM, ball, trunk
from tomolens.core.regions import dilate, erode
from tomolens.core.volumes import block_around, on_grid
from tomolens.io.masks import read_mask
from tomolens.tasks.anatomy.metal import hidden_by_metal
from tomolens.tasks.anatomy.skeleton import Bones


def at(bones, mask, position_mm):
    return mask[tuple(np.rint(bones.grid.geometry.to_index(position_mm)).astype(int))]


@pytest.fixture(scope="module")
def scan():
    scan = trunk(lesions=True)
    hu = scan.hu.copy()
    hu[ball(scan, (-40, -20, 0), 9) & ~ball(scan, (-40, -20, 0), 5)] = 900
    hu[:, 228:230, 20:220] = 600
    return scan.with_hu(hu)


@pytest.fixture(scope="module")
def bones(scan):
    return Bones.of(scan)


@pytest.mark.parametrize("position_mm", [(0, 44, 0), LYTIC_MM, (0, 92, 0), (142.5, -8.3, 0)])
def test_marrow_holes_and_ribs_are_skeleton(bones, position_mm):
    assert at(bones, bones.skeleton, position_mm)


@pytest.mark.parametrize(
    "position_mm",
    [(14, 12, 0), (-66, -14, 0), (-47, -20, 0), (0, 163.5, 0)],
    ids=["aorta", "liver", "calcified node", "table"],
)
def test_other_dense_things_are_not(bones, position_mm):
    assert at(bones, bones.grid.hu, position_mm) > 80
    assert not at(bones, bones.skeleton, position_mm)


def test_a_crop_has_its_skeleton_too(scan):
    bones = Bones.of(block_around(scan, (0, 44, -10), (40, 64, 64), (1, 1, 1)))
    assert at(bones, bones.skeleton, LYTIC_MM) and not at(bones, bones.skeleton, (-28, 30, -10))


def test_metal_hides_more_in_its_slices_than_across_them_and_a_speck_hides_nothing():
    hu = np.zeros((21, 81, 81), np.float32)
    hu[9:12, 36:45, 36:45], hu[2, 5, 5] = 3000, 3000
    hidden = hidden_by_metal(hu, (2, 1, 1))
    assert hidden[10, 40, 55] and hidden[13, 40, 40]
    assert not (hidden[10, 40, 70] or hidden[15, 40, 40] or hidden[2, 5, 5])


@given(st.tuples(*[st.integers(0, 7)] * 3), st.integers(0, 99))
def test_box_morphology_equals_scipys(radii, seed):
    values, sides = np.random.default_rng(seed).integers(-99, 99, (5, 9, 12)), 2 * np.array(radii) + 1
    assert np.array_equal(dilate(values, radii), ndimage.maximum_filter(values, sides, mode="nearest"))
    assert np.array_equal(erode(values, radii), ndimage.minimum_filter(values, sides, mode="nearest"))


def test_the_search_covers_a_real_skeleton(shared):
    scan = tl.read(shared / "bone" / "skeleton" / "ct.nii.gz")
    labels = read_mask(shared / "bone" / "skeleton" / "labels.nii.gz", scan).labels
    bone = np.isin(labels, [*range(25, 51), *range(69, 79), *range(91, 117)])
    bones = Bones.of(scan)
    bone = on_grid(tl.Scan(scan.geometry, bone.astype(np.float32)), bones.voxel_mm).hu > 0.5
    assert (bones.region | bones.hidden)[bone].mean() > 0.95
    assert bone[bones.skeleton].mean() > 0.8
