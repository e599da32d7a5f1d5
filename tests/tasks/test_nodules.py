"""The shipped weights, on a phantom and on a real scan."""

from dataclasses import replace

import numpy as np
import pytest

import tomolens as tl
from tomolens.core.geometry import Geometry
from tomolens.core.regions import Region
from tomolens.tasks.nodules.phantom import NODULES, chest_phantom
from tomolens.tasks.nodules.types import type_of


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
        assert finding.diameter_mm == pytest.approx(annotation.diameter_mm, abs=2.5)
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
    turned = tl.find_nodules(tl.Scan(Geometry.from_affine(values.shape, affine[:, [2, 1, 0, 3]]), values))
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
    ("rim_hu", "core_hu", "expected"),
    [(0, 0, "solid"), (-620, 0, "part-solid"), (-620, -620, "ground-glass")],
)
def test_types(rim_hu, core_hu, expected):
    radii = np.linalg.norm(np.indices((25, 25, 25)) - 12, axis=0)
    scan = tl.Scan.from_array(np.select([radii < 5.5, radii < 10], [core_hu, rim_hu], -850), (1, 1, 1))
    assert type_of(scan, Region.around(radii < 10)) == expected


def test_the_real_nodule_comes_first(shared):
    result = tl.find_nodules(tl.read(shared / "scans" / "chest-LIDC-IDRI-0001"))
    best = result.findings[0]
    assert best.position_mm == pytest.approx((56.2, 86.3, -115.9), abs=4)
    assert (best.side, best.type) == ("left", "solid") and 20 < best.diameter_mm < 36 and best.instance_uid
    assert len(result.findings) <= 8 and not any("coverage" in note for note in result.notes)
