"""The search with a filter in the network's place, and the shipped weights."""

from dataclasses import replace

import numpy as np
import pytest
from scipy import ndimage

import tomolens as tl
from tests.spines import LYTIC_MM, RADIUS_MM, SCLEROTIC_MM, ball, trunk
from tomolens.core.findings import Mask
from tomolens.core.geometry import Geometry
from tomolens.core.regions import Region
from tomolens.datasets.labelled import open_labelled
from tomolens.metrics.froc import Froc, match
from tomolens.models.card import Decision, Preprocessing
from tomolens.models.runtime import Model
from tomolens.tasks.bones import Bones
from tomolens.tasks.bones.skeleton import GRID_MM, Skeleton
from tomolens.tasks.bones.types import type_of

DECISION = Decision(weights=[1.0], bias=0.0, min_score=0.5, statement="A filter.")


def dense_and_wide(hu):
    return np.where(ndimage.grey_opening(hu, (1,) * (hu.ndim - 2) + (4, 4)) > 640, 5, -9).astype(np.float32)


FILTER = Model("filter", "bones", dense_and_wide, Preprocessing(halo=4, voxel_mm=GRID_MM), decision=DECISION)
SLICE_WISE = Model("flat", "bones", dense_and_wide, decision=DECISION)


@pytest.fixture(scope="module")
def scan():
    return trunk(lesions=True)


@pytest.fixture(scope="module")
def found(scan):
    return tl.find_bone_lesions(scan)


def near(detection, position_mm):
    return [one for one in detection.findings if np.allclose(one.position_mm, position_mm, atol=3)]


def painted(scan, centre_mm, radius_mm, value):
    return scan.with_hu(np.where(ball(scan, centre_mm, radius_mm), np.float32(value), scan.hu))


@pytest.mark.parametrize("model", [FILTER, SLICE_WISE], ids=["3D", "2D"])
def test_what_a_model_marks_is_a_finding_only_in_bone(scan, model):
    (finding,) = Bones(model=model, anatomy=spine_labels(scan))(painted(scan, (-66, -14, 0), 8, 750)).findings
    assert finding.position_mm == pytest.approx(SCLEROTIC_MM, abs=1.5)
    assert (finding.type, finding.mean_hu) == ("sclerotic", pytest.approx(750, abs=40))


def test_metal_is_no_lesion_and_its_surroundings_are_not_assessed(scan):
    result = tl.find_bone_lesions(painted(scan, LYTIC_MM, 5, 3071), FILTER)
    assert result.findings == tuple(near(result, SCLEROTIC_MM)) != ()
    hidden = result.not_assessed.labels > 0
    assert hidden[ball(scan, LYTIC_MM, 7)].all() and not hidden[ball(scan, SCLEROTIC_MM)].any()
    assert any("Not assessed" in note for note in result.notes)


def test_a_long_rod_is_hidden_in_every_slice(scan):
    hu = scan.hu.copy()
    hu[:, 165:170, 125:130] = 3071
    assert tl.find_bone_lesions(scan.with_hu(hu), FILTER).not_assessed.labels[:, 167, 127].all()


@pytest.mark.parametrize(
    ("left", "right", "name"), [(30, 30, "lytic"), (600, 600, "sclerotic"), (30, 600, "mixed")]
)
def test_the_type_follows_the_density(left, right, name):
    scan = trunk(slices=16)
    halves = np.where(np.arange(240) < 120, left, right).astype(np.float32)
    bones = Skeleton.of(scan.with_hu(np.where(ball(scan, (0, 44, 0), 8), halves, scan.hu)))
    assert type_of(Region.around(ball(bones.grid, (0, 44, 0), 8)), bones) == name


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        (lambda scan: tl.Scan.from_array(scan.hu, (10, 1.5, 1.5)), "10 mm thick"),
        (lambda scan: tl.Scan.from_array(scan.hu[:3], (2, 1.5, 1.5)), "6 mm deep"),
        (lambda scan: scan.with_hu(np.where(scan.hu > 100, np.float32(40), scan.hu)), "No bone"),
        (lambda scan: scan.with_hu(scan.hu + 1024), "not Hounsfield"),
    ],
)
def test_a_scan_that_cannot_be_searched_is_refused(scan, change, cause):
    with pytest.raises(tl.TomolensError, match=cause):
        tl.find_bone_lesions(change(scan), FILTER)


def test_a_wrong_threshold_or_model_is_refused(scan):
    with pytest.raises(tl.TomolensError, match="between 0 and 1"):
        tl.find_bone_lesions(scan, FILTER, 50)
    with pytest.raises(tl.TomolensError, match="not bones"):
        tl.find_bone_lesions(scan, "denoise")


@pytest.mark.parametrize(("position_mm", "name"), [(SCLEROTIC_MM, "sclerotic"), (LYTIC_MM, "lytic")])
def test_the_shipped_model_outlines_plain_lesions(found, position_mm, name):
    (finding,) = near(found, position_mm)
    assert (finding.type, finding.diameter_mm) == (name, pytest.approx(2 * RADIUS_MM, abs=3))
    assert found.not_assessed is None


@pytest.mark.parametrize(("position_mm", "name"), [(SCLEROTIC_MM, "sclerotic"), (LYTIC_MM, "lytic")])
@pytest.mark.parametrize("diameter_mm", [None, 2 * RADIUS_MM])
def test_a_point_off_the_middle_outlines_the_whole_lesion(scan, position_mm, name, diameter_mm):
    proposal = Bones().outline(scan, tuple(np.add(position_mm, (1.5, -1, 0))), diameter_mm)
    assert proposal.region.dice(Region.around(ball(scan, position_mm))) > 0.75
    assert proposal.type == Bones().describe(scan, proposal.region).type == name


def test_a_lesion_that_the_detector_does_not_see_is_outlined_by_its_density(scan):
    faint = painted(scan, SCLEROTIC_MM, RADIUS_MM + 0.1, 330)
    proposal = Bones(model=FILTER).outline(faint, SCLEROTIC_MM)
    assert proposal.region.dice(Region.around(ball(scan, SCLEROTIC_MM))) > 0.75


@pytest.mark.parametrize(
    ("position_mm", "diameter_mm", "cause"),
    [
        ((0, -40, 0), None, "no bone"),
        ((0, 44, 0), None, "Nothing stands out"),
        (LYTIC_MM, 1e6, "at most 200"),
    ],
)
def test_a_point_on_no_lesion_is_refused(scan, position_mm, diameter_mm, cause):
    with pytest.raises(tl.TomolensError, match=cause):
        Bones().outline(scan, position_mm, diameter_mm)


def spine_labels(scan):
    """A column in the vertebral bodies, in two levels that meet between the lesions."""
    column = ball(scan, (0, 44, 0), 17).any(0)
    upper = scan.geometry.positions_mm[:, 2, None, None] > 0
    return Mask(
        (column * (1 + upper)).astype(np.uint8), scan.geometry, {1: "vertebrae_L2", 2: "vertebrae_L1"}
    )


def test_burden_is_given_in_all_and_for_each_bone_and_follows_the_findings(scan):
    labels = spine_labels(scan)
    result = Bones(model=FILTER, anatomy=labels)(scan)
    (finding,) = result.findings
    each_ml = np.bincount(labels.labels.ravel())[1:] * np.prod(scan.geometry.spacing_mm) / 1000
    assessment, burden_ml = result.assessment, finding.volume_mm3 / 1000
    assert finding.location == "L1" and assessment["burden_ml"] == burden_ml
    assert assessment["burden_percent"] == pytest.approx(100 * burden_ml / each_ml.sum(), rel=0.05)
    assert assessment["bones"]["L1"]["burden_percent"] == pytest.approx(
        100 * burden_ml / each_ml[1], rel=0.05
    )
    assert assessment["bones"]["L2"]["burden_ml"] == 0
    emptied = Bones().assess(replace(result, findings=(), regions=()))
    assert (emptied.assessment["burden_ml"], emptied.assessment["skeleton_ml"]) == (
        0,
        assessment["skeleton_ml"],
    )


def test_faint_candidates_count_in_no_total(scan):
    result = tl.find_bone_lesions(scan, FILTER, min_score=0.999)
    assert len(result.uncounted) == 1 and not result.mask.labels.any()
    assert result.assessment["burden_ml"] == result.total_volume_mm3 == 0


def test_widespread_sclerosis_is_outlined_with_a_note():
    scan = trunk()
    labels = spine_labels(scan)
    result = Bones(model=FILTER, anatomy=labels)(scan.with_hu(np.where(labels.labels, 560, scan.hu)))
    assert result.assessment["burden_percent"] > 90
    assert [(one.type, one.location) for one in result.findings] == [("sclerotic", "L2"), ("sclerotic", "L1")]
    assert any("Widespread sclerosis" in note for note in result.notes)
    assert not Bones(model=FILTER, anatomy=labels)(scan).findings


def test_the_change_in_burden_counts_what_is_new_and_gone(scan):
    earlier = painted(trunk(), LYTIC_MM, 9, 750)
    before_ml = tl.find_bone_lesions(earlier, FILTER).assessment["burden_ml"]
    result = tl.find_bone_lesions(
        scan.with_hu(painted(trunk(), SCLEROTIC_MM, RADIUS_MM, 750).hu), FILTER, prior=earlier
    )
    assert [one.change.status for one in result.findings] == ["new"]
    assert [one.status for one in result.follow_up.missing] == ["gone"]
    assert result.assessment["burden_change_ml"] == pytest.approx(result.assessment["burden_ml"] - before_ml)
    assert result.assessment["burden_change_interval_percent"][1] < 0


def test_the_order_in_which_a_file_stores_its_axes_changes_nothing(scan, found):
    affine = scan.geometry.affine.copy()
    affine[:3, 3] = scan.geometry.to_patient(np.subtract(scan.geometry.shape, 1) * (1, 0, 1))
    affine[:3, :3] *= (-1, 1, -1)
    values = np.ascontiguousarray(scan.hu[::-1, :, ::-1].transpose(2, 1, 0))
    turned = tl.find_bone_lesions(
        tl.Scan(Geometry.from_affine(values.shape, affine[:, [2, 1, 0, 3]], space="LPS"), values)
    )
    for one, other in zip(found.findings, turned.findings, strict=True):
        assert other.position_mm == pytest.approx(one.position_mm, abs=0.3)
        assert other.score == pytest.approx(one.score, abs=0.01)


def test_even_an_empty_result_says_how_the_model_learned():
    text = str(tl.find_bone_lesions(trunk(slices=8), min_score=1.0))
    assert all(
        words in text for words in ("No bone lesion", "simulated", " of 9 real", "guided", "all-clear")
    )


def test_the_real_lesions_are_found_as_the_card_says(shared):
    outcomes = []
    for cube in open_labelled(shared / "bone" / "lesions", "bone lesion"):
        findings = tl.find_bone_lesions(cube.best).findings
        outcomes.append(
            match([one.position_mm for one in findings], [one.score for one in findings], cube.marks)
        )
    hits, count, false = Froc(outcomes).at_threshold(0)
    card = tl.load_model("bones").card
    assert [hits, false] == [score.value for score in card.scores[:2]]
    assert f"{hits} of {count} real" in card.decision.statement
    assert not any(patient.startswith("Zhang") for patient in card.training_patients)
