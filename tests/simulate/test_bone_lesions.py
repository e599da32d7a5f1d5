import numpy as np
import pytest

from tests.spines import trunk
from tomolens.tasks.bones.insertion import FORMS, insert_calcification, insert_control, insert_lesion
from tomolens.tasks.bones.simulated_scans import with_lesions
from tomolens.tasks.bones.skeleton import Skeleton
from tomolens.tasks.bones.textures import Imaging, noise_hu

IMAGING, MIDDLE = Imaging((2.0, 1.0, 1.0), 2.0, 12.0), (16, 40, 40)


@pytest.fixture(scope="module")
def block():
    """A rod of marrow within its cortex, in muscle."""
    radius = np.hypot(*np.ogrid[-40:40, -40:40]) * np.ones((32, 1, 1))
    hu = np.select([radius < 14, radius < 16], [220, 600], 45).astype(np.float32)
    return hu + IMAGING.texture(np.random.default_rng(0), hu.shape, 0.6) * 12, radius < 16


def drawn(block, form, count=8):
    for seed in range(count):
        hu = block[0].copy()
        lesion = insert_lesion(hu, block[1], MIDDLE, IMAGING, np.random.default_rng(seed), form)
        if lesion is None:
            assert np.array_equal(hu, block[0])
        else:
            yield hu - block[0], lesion


@pytest.mark.parametrize("form", FORMS)
def test_a_lesion_is_visible_and_its_outline_holds_the_change(block, form):
    lesions = list(drawn(block, form))
    assert len(lesions) >= 3
    for change, region in lesions:
        assert np.abs(change[region.box][region.inside]).mean() > 35
        assert (change[region.box][region.inside] ** 2).sum() > 0.3 * (change**2).sum()


@pytest.mark.parametrize(("form", "sign"), [("sclerotic", 1), ("lytic", -1), ("destructive", -1)])
def test_bone_is_added_or_lost_as_the_form_says(block, form, sign):
    assert all(sign * np.median(change[one.box][one.inside]) > 0 for change, one in drawn(block, form))


def test_a_lesion_keeps_clear_of_what_is_taken(block):
    hu, taken = block[0].copy(), np.zeros(block[0].shape, bool)
    taken[MIDDLE] = True
    assert insert_lesion(hu, block[1], MIDDLE, IMAGING, np.random.default_rng(0), "sclerotic", taken) is None


def test_a_sham_changes_the_noise_but_neither_its_strength_nor_the_density(block):
    core, spreads = np.s_[14:19, 35:46, 35:46], []
    for seed in range(8):
        hu = block[0].copy()
        insert_control(hu, block[1], MIDDLE, IMAGING, np.random.default_rng(seed))
        assert np.abs(hu - block[0])[core].mean() > 3 and hu[core].mean() == pytest.approx(220, abs=6)
        spreads.append(hu[core].std())
    assert np.mean(spreads) == pytest.approx(12, rel=0.2)


def test_a_calcification_leaves_the_bone_alone(block):
    hu = block[0].copy()
    insert_calcification(hu, block[1], (16, 40, 62), IMAGING, np.random.default_rng(1))
    assert (hu - block[0]).max() > 150 and np.abs(hu - block[0])[block[1]].max() < 5


def test_noise_is_measured_in_spite_of_edges(block):
    assert noise_hu(block[0]) == pytest.approx(12, rel=0.15)


def test_a_whole_scan_gets_its_lesions_in_bone_and_is_itself_unchanged():
    scan = trunk()
    before, bones = scan.hu.copy(), Skeleton.of(scan)
    result, annotations = with_lesions(scan, 3, np.random.default_rng(0))
    assert len(annotations) == 3 and np.array_equal(scan.hu, before)
    for annotation in annotations:
        assert bones.region[tuple(np.rint(bones.grid.geometry.to_index(annotation.position_mm)).astype(int))]
        assert np.abs(result.hu - before)[annotation.region.box][annotation.region.inside].mean() > 35
