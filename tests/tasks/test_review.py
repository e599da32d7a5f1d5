"""A result read back, and a reader's decisions applied to it."""

import json
from dataclasses import replace

import numpy as np
import pytest

import tomolens as tl
from tests.detections import SpotJob, bright_spots, spotted_hu
from tests.dicom_factory import write_series
from tomolens.core.columns import finding_record
from tomolens.core.findings import Point, Proposal
from tomolens.core.geometry import Geometry
from tomolens.core.regions import Region
from tomolens.io.results.folder import write_tables
from tomolens.io.results.review import Review
from tomolens.tasks.detection.measuring import measure_proposals
from tomolens.tasks.detection.results import read_detection, read_review
from tomolens.tasks.detection.review import Reviewer, resize

MISSED = (6, 5, 24)


@pytest.fixture
def scan(tmp_path):
    return tl.read(write_series(tmp_path / "in", spotted_hu()))


def decide(detection, *decisions):
    review = Review.blank(detection).model_dump() | {"decisions": decisions}
    return Reviewer(detection, SpotJob()).apply(Review.parse(json.dumps(review)))


def click(detection, label, index):
    return {"label": label, "added": {"position_mm": detection.scan.geometry.to_patient(index).tolist()}}


def test_a_faint_candidate_counts_only_once_it_is_accepted(scan):
    found = bright_spots(scan, 0.7)
    assert [one.label for one in found.findings] == [1] and found.mask.labels.max() == 1
    assert "1 faint candidate" in str(found)
    accepted = decide(found, {"label": 2, "status": "accepted"})
    assert accepted.total_volume_mm3 == bright_spots(scan).total_volume_mm3 > found.total_volume_mm3


def test_a_point_is_stored_and_is_outlined_when_it_is_accepted(scan, tmp_path):
    whole = bright_spots(scan)
    points = [Point(one.position_mm, 0.1) for one in whole.findings]
    found = measure_proposals(scan, whole.lesion, [Proposal(whole.regions[0], 0.9, ""), *points], "", 0.5)
    write_tables(found, tmp_path / "out")
    found = read_detection(tmp_path / "out", scan)
    ((point, region),) = found.uncounted  # the other point lies in the finding
    assert region is None and finding_record(point)["volume_mm3"] is None
    accepted = decide(found, {"label": 2, "status": "accepted"})
    assert np.array_equal(accepted.mask.labels, whole.mask.labels) and accepted.findings[1].score == 0.1


def test_a_result_is_read_back_whole_from_its_folder_and_from_a_review_alone(scan, tmp_path):
    found = bright_spots(scan, 0.7, notes=["A note."], not_assessed=scan.hu == 600)
    found = replace(found, assessment={"category": "2"}, conclusions=("It is 2.",))
    write_tables(found, tmp_path / "out")
    Review.blank(found).write(tmp_path / "mailed.json")
    mailed = (tmp_path / "mailed.json").read_text("utf-8")
    assert found.findings[0].instance_uid not in mailed and str(tmp_path) not in mailed
    for back in (read_detection(tmp_path / "out", scan), read_review(tmp_path / "mailed.json", scan)[0]):
        for ours, theirs in zip(found.lesions, back.lesions, strict=True):
            assert finding_record(ours.finding) == finding_record(theirs.finding)
            assert np.array_equal(ours.region.indices, theirs.region.indices)
        assert np.array_equal(back.not_assessed.labels, scan.hu == 600)
        assert (repr(back), back.assessment) == (repr(found), {"category": "2"})
    with pytest.raises(tl.TomolensError, match="of another scan"):
        read_detection(tmp_path / "out", scan.with_hu(scan.hu + 1))


def test_decisions_change_only_the_findings_that_they_name():
    hu = spotted_hu()
    found = bright_spots(tl.Scan.from_array(hu, (2, 1, 1)))
    found.scan.hu[MISSED] = 500
    after = decide(found, {"label": 1, "status": "rejected", "note": "A vessel"}, click(found, 3, MISSED))
    kept, added = after.findings
    assert kept == found.findings[1] and after.uncounted[0].finding.note == "A vessel"
    assert (added.label, added.score, added.edits, added.mean_hu) == (3, None, ("added",), 500)
    assert after.total_volume_mm3 == kept.volume_mm3 + 2 and set(np.unique(after.mask.labels)) == {0, 2, 3}
    assert "1 left as found, 1 added, 1 rejected" in after.headline

    grown = decide(found, {"label": 2, "grow_mm": 0.5, "type": "solid"}).findings[1]
    assert grown.volume_mm3 > kept.volume_mm3 and grown.mean_hu < kept.mean_hu
    assert (grown.tracking_uid, grown.type, grown.edits) == (kept.tracking_uid, "solid", ("outline", "type"))


def test_no_voxel_is_counted_twice_and_a_click_that_fails_is_told(scan):
    found = bright_spots(scan)
    after = decide(found, click(found, 3, (5, 13, 10)), click(found, 4, (50, 0, 0)))
    assert after.findings == found.findings
    assert "part of No. 2" in " ".join(after.notes) and "outside the scan" in " ".join(after.notes)
    grown = decide(found, {"label": 2, "grow_mm": 6})
    assert grown.findings[0] == found.findings[0] and not grown.regions[0].shared_with(grown.regions[1]).any()


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        ({"decisions": [{"label": 9, "status": "accepted"}]}, "No. 9, which the result lacks"),
        ({"decisions": [{"label": 1, "added": {"position_mm": [0, 0, 0]}}]}, "in use"),
        ({"decisions": [{"label": 1, "type": "lytic"}]}, "not 'lytic'"),
        ({"decisions": [{"label": 1}, {"label": 1}]}, "two decisions"),
        ({"scan": "00000000"}, "another scan"),
        ({"result_code": "00000000"}, "another result"),
        ({"format_version": 2, "more": 1}, "upgrade"),
    ],
)
def test_a_review_that_does_not_fit_is_refused(change, cause):
    found = bright_spots(tl.Scan.from_array(spotted_hu(), (2, 1, 1)))
    with pytest.raises(tl.TomolensError, match=cause):
        Reviewer(found, SpotJob()).apply(Review.parse(json.dumps(Review.blank(found).model_dump() | change)))


@pytest.mark.parametrize("spacing_mm", [(1, 1, 1), (2.5, 0.7, 0.7)])
def test_a_ball_grows_and_shrinks_by_the_distance_and_stays_round(spacing_mm):
    geometry = Geometry.axial((25, 41, 41), spacing_mm)
    centre_mm = geometry.to_patient((12, 20, 20))
    radii_mm = np.linalg.norm(
        geometry.to_patient(np.moveaxis(np.indices(geometry.shape), 0, -1)) - centre_mm, axis=-1
    )
    ball, sizes = Region.around(radii_mm <= 6), []
    for grow_mm in (-2, -0.25, 0, 0.25, 3):
        resized = resize(ball, grow_mm, geometry)
        assert resized.dice(Region.around(radii_mm <= 6 + grow_mm)) > 0.88 and resized.overlap(ball) == 1
        sizes.append(resized.size)
    assert sizes == sorted(set(sizes)) and resize(ball, -20, geometry).size == 1
    assert resize(ball, 20, geometry).box[1:] == (slice(0, 41), slice(0, 41))
