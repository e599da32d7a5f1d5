"""The shipped weights, on a phantom and on a real scan."""

from dataclasses import replace

import numpy as np
import pytest

import tomolens as tl
from tomolens.core.geometry import Geometry
from tomolens.tasks.nodules import Nodules
from tomolens.tasks.nodules.phantom import NODULES, chest_phantom


@pytest.fixture(scope="module")
def chest():
    return chest_phantom(24)


@pytest.fixture(scope="module")
def found(chest):
    return tl.find_nodules(chest)


def nearest(detection, position_mm):
    return min(detection.findings, key=lambda one: np.linalg.norm(np.subtract(one.position_mm, position_mm)))


def test_both_nodules_are_found_once_and_measured(found):
    for annotation, side in zip(NODULES, ("right", "left"), strict=True):
        finding = nearest(found, annotation.position_mm)
        assert finding.position_mm == pytest.approx(annotation.position_mm, abs=2)
        assert finding.diameter_mm == pytest.approx(annotation.diameter_mm, abs=1.5)
        assert (finding.side, finding.type) == (side, "solid")
        assert (
            sum(np.allclose(one.position_mm, annotation.position_mm, atol=7) for one in found.findings) == 1
        )
    assert any("cuts through" in note for note in found.notes) and found.assessment["lung_rads"] == "0"


def test_the_order_in_which_a_file_stores_its_axes_changes_nothing(chest, found):
    affine = chest.geometry.affine.copy()
    affine[:3, 3] = chest.geometry.to_patient(np.subtract(chest.geometry.shape, 1) * (1, 0, 1))
    affine[:3, :3] *= (-1, 1, -1)
    values = np.ascontiguousarray(chest.hu[::-1, :, ::-1].transpose(2, 1, 0))
    turned = tl.find_nodules(
        tl.Scan(Geometry.from_affine(values.shape, affine[:, [2, 1, 0, 3]], space="LPS"), values)
    )
    for one, other in zip(found.findings, turned.findings, strict=True):
        assert other.position_mm == pytest.approx(one.position_mm, abs=0.2)
        assert (other.side, other.score) == (one.side, pytest.approx(one.score, abs=0.01))


def test_no_candidates_comes_with_the_sensitivity():
    clean = tl.find_nodules(chest_phantom(12, nodules=False), min_score=0.9)
    assert not clean.findings and not clean.mask.labels.any()
    assert "No nodule candidates" in str(clean) and " of 9 real nodules" in str(clean)


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        (lambda scan: tl.Scan.from_array(scan.hu, (5, 1, 1)), "5 mm thick"),
        (lambda scan: replace(scan, geometry=replace(scan.geometry, thickness_mm=5.0)), "5 mm thick"),
        (lambda scan: tl.Scan.from_array(scan.hu[:3], (2, 1, 1)), "6 mm deep"),
        (lambda scan: scan.with_hu(np.where(np.abs(scan.hu + 500) < 430, 40, scan.hu)), "No lungs"),
        (lambda scan: scan.with_hu(scan.hu + 1024), "not Hounsfield"),
    ],
)
def test_a_scan_that_cannot_be_searched_is_refused(chest, change, cause):
    with pytest.raises(tl.TomolensError, match=cause):
        tl.find_nodules(change(chest))


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"min_score": 50}, "between 0 and 1"),
        ({"min_score": np.nan}, "between"),
        ({"model": "denoise"}, "task"),
    ],
)
def test_bad_options_are_refused(chest, options, cause):
    with pytest.raises(tl.TomolensError, match=cause):
        tl.find_nodules(chest, **options)


@pytest.mark.parametrize(
    ("centre_mm", "diameter_mm", "cavity_mm"),
    [((-75, 10, 0), 50, 0), ((-80, 10, 0), 40, 24), ((-112, 15, 0), 36, 0)],
)
def test_a_mass_is_one_sure_finding(centre_mm, diameter_mm, cavity_mm):
    chest = chest_phantom(40, 200, 2.5, nodules=False)
    positions = chest.geometry.to_patient(np.moveaxis(np.indices(chest.geometry.shape), 0, -1))
    widths_mm = 2 * np.linalg.norm(positions - centre_mm, axis=-1)
    hu = np.select([widths_mm < cavity_mm, widths_mm < diameter_mm], [-980, 35], chest.hu)
    findings = tl.find_nodules(chest.with_hu(hu)).findings
    near = [one for one in findings if np.linalg.norm(np.subtract(one.position_mm, centre_mm)) < diameter_mm]
    assert near == [findings[0]] and near[0].score > 0.5 and near[0].lung_rads == "4B"
    assert near[0].volume_mm3 == pytest.approx(np.pi / 6 * diameter_mm**3, rel=0.15)


def test_an_added_lesion_gets_its_lobe_and_category(found):
    first = found.findings[0]
    bare = replace(
        found, findings=(replace(first, location=None, side=None, type="calcified"), *found.findings[1:])
    )
    again = Nodules().assess(bare).findings[0]
    assert (again.location, again.side, again.lung_rads) == (first.location, first.side, "1")


def test_the_real_nodule_comes_first(shared):
    result = tl.find_nodules(tl.read(shared / "scans" / "chest-LIDC-IDRI-0001"))
    best = result.findings[0]
    assert best.position_mm == pytest.approx((56.2, 86.3, -115.9), abs=4)
    assert (best.side, best.type) == ("left", "solid") and 20 < best.diameter_mm < 36 and best.instance_uid
    # LUNA16 gives it the volume of a ball of 23.35 mm.
    assert best.volume_mm3 == pytest.approx(6666, rel=0.25) and best.lung_rads == "4B"
    assert len(result.findings) <= 8 and not any("coverage" in note for note in result.notes)
