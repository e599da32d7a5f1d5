"""Two visits of a generated chest. A threshold stands in for the detector, so each outcome is known."""

import json
from dataclasses import replace

import numpy as np
import pydicom
import pytest
from scipy import ndimage

import tomolens as tl
from tests.cohorts import run
from tests.dicom_factory import ct_slices, save, write_series
from tomolens.core.change import Volume, change_between
from tomolens.core.findings import Mask, Proposal
from tomolens.core.padding import PADDING_HU
from tomolens.core.regions import Region
from tomolens.io.results.folder import write_data_files
from tomolens.io.results.visits import read_follow_up
from tomolens.io.visits import days_between
from tomolens.tasks import detector_for
from tomolens.tasks.anatomy.inference import anatomy_of
from tomolens.tasks.base import DetectorJob
from tomolens.tasks.detection.alignment import align
from tomolens.tasks.detection.follow_up import follow, follow_again
from tomolens.tasks.detection.measuring import measure_proposals
from tomolens.tasks.detection.results import read_detection
from tomolens.tasks.detection.review import with_lesions
from tomolens.tasks.nodules.phantom import chest_phantom

KIND = detector_for("nodule").kind
SHAPE, VOXEL_MM, NODULE_HU = (48, 72, 72), 2.0, 300
TABLE_MM = np.array([40.0, -25.0, 300.0])
# Where each nodule is at the earlier visit, and its diameter at each.
NODULES = {
    "stable": ((40, 40, 40), 13, 13),
    "neighbour": ((56, 40, 40), 13, 13),
    "grown": ((100, 44, 50), 13, 13 * 3 ** (1 / 3)),
    "shrunk": ((44, 100, 56), 18, 13),
    "new": ((100, 100, 40), 0, 13),
    "gone": ((72, 72, 30), 13, 0),
    "missed before": ((72, 104, 62), 13, 13),
    "missed now": ((104, 72, 62), 13, 13),
    "beyond": ((72, 40, 86), 10, 10),
}


def to_earlier(points_mm):
    """The table has moved, and a deeper breath stretches the lung away from its top."""
    points_mm = points_mm - TABLE_MM
    return points_mm + (0, 0, 0.08) * (90 - points_mm)


def to_later(point_mm):
    x, y, z = point_mm
    return np.array([x, y, (z - 0.08 * 90) / 0.92]) + TABLE_MM


def visit(later, patient=0, slices=SHAPE[0]):
    """A block of lung with a patient's own pattern of vessels."""
    vessels = ndimage.gaussian_filter(np.random.default_rng(patient).standard_normal(SHAPE), 1.2)
    origin_mm = TABLE_MM if later else np.zeros(3)
    points_mm = np.moveaxis(np.indices((slices, *SHAPE[1:])), 0, -1)[..., ::-1] * VOXEL_MM + origin_mm
    places = (to_earlier(points_mm) if later else points_mm)[..., ::-1] / VOXEL_MM
    hu = ndimage.map_coordinates(vessels / vessels.std(), np.moveaxis(places, -1, 0), order=1, mode="mirror")
    hu = -850 + 120 * np.maximum(hu, 0) + np.random.default_rng(later).normal(0, 15, hu.shape)
    for centre_mm, *diameters_mm in NODULES.values():
        apart_mm = np.linalg.norm(points_mm - (to_later(centre_mm) if later else centre_mm), axis=-1)
        hu[apart_mm < diameters_mm[later] / 2] = NODULE_HU
    return tl.Scan.from_array(hu, (VOXEL_MM,) * 3, origin_mm)


def all_lung(scan):
    return Mask(np.ones(scan.geometry.shape, np.uint8), scan.geometry, {1: "lung_upper_lobe_left"})


class Blobs(DetectorJob):
    """Like a real outliner, it outlines something wherever it is pointed."""

    def outline(self, scan, position_mm, diameter_mm=None):
        labels = ndimage.label(scan.hu > 0)[0]
        voxel = np.rint(scan.geometry.to_index(position_mm)).astype(int)
        label = labels[tuple(voxel)]
        region = Region.around(labels == label) if label else Region.around(np.ones((2, 2, 2), bool), voxel)
        return Proposal(region, 1.0, "solid")


class Failing(DetectorJob):
    def outline(self, scan, position_mm, diameter_mm=None):
        raise tl.TomolensError("The slices are too thick.")


def job_for(scan):
    job = Blobs()
    object.__setattr__(job, "anatomy", all_lung(scan))
    return job


def detect(scan, later, but=()):
    places = {name: to_later(at) if later else at for name, (at, *sizes) in NODULES.items() if sizes[later]}
    inside = [
        at for name, at in places.items() if name not in but and at[2] < scan.geometry.positions_mm[-1, 2]
    ]
    return measure_proposals(scan, KIND, [Blobs().outline(scan, at) for at in inside], "Blobs.", 0.5)


def finding(detection, name):
    (found,) = [
        one for one in detection.findings if np.allclose(one.position_mm, to_later(NODULES[name][0]), atol=4)
    ]
    return found


def decide(detection, name, **fields):
    label = finding(detection, name).label
    findings = tuple(replace(one, **fields) if one.label == label else one for one in detection.findings)
    return follow_again(Blobs(), replace(detection, findings=findings), detection.follow_up)


@pytest.fixture(scope="module")
def earlier():
    return detect(visit(False), False, but=["missed before"])


@pytest.fixture(scope="module")
def later():
    return detect(visit(True, slices=38), True, but=["missed now"])


@pytest.fixture(scope="module")
def result(earlier, later):
    return follow(job_for(later.scan), later, earlier, days=365)


def test_places_are_mapped_through_a_breath_and_back(result):
    points_mm = np.random.default_rng(0).uniform((20, 20, 12), (120, 120, 62), (200, 3)) + TABLE_MM
    alignment = result.follow_up.alignment
    assert np.linalg.norm(alignment.to_prior(points_mm) - to_earlier(points_mm), axis=1).max() < 2
    assert alignment.from_prior(alignment.to_prior(points_mm)) == pytest.approx(points_mm, abs=0.01)


def test_a_small_field_stored_in_another_order_is_aligned(earlier):
    scan = visit(True)
    rows, columns = np.ogrid[-36:36, -36:36]
    hu = np.where(np.hypot(rows, columns) < 26, scan.hu, np.float32(PADDING_HU))[::-1].transpose(0, 2, 1)
    affine = scan.geometry.affine[:, [0, 2, 1, 3]] * (-1, 1, 1, 1)
    affine[:3, 3] = scan.geometry.positions_mm[-1]
    small = tl.Scan(type(scan.geometry).from_affine(hu.shape, affine), np.ascontiguousarray(hu))
    alignment = align(small, earlier.scan, anatomy_of(scan, all_lung(scan)), "lung")
    assert alignment.to_prior(to_later((72, 72, 50))) == pytest.approx((72, 72, 50), abs=1.5)


@pytest.mark.parametrize("name", ["stable", "grown", "shrunk", "new"])
def test_each_finding_gets_its_change(result, name):
    change = finding(result, name).change
    assert (change.status, change.days) == (name, 365)
    assert change.prior_position_mm == pytest.approx(NODULES[name][0], abs=2)
    assert (change.prior_volume_mm3 is None) == (name == "new")


def test_the_doubling_time_lies_in_its_interval(result):
    change = finding(result, "grown").change
    assert change.doubling_days == pytest.approx(365 / np.log2(3), rel=0.15)
    assert change.doubling_days_interval[0] < 365 / np.log2(3) < change.doubling_days_interval[1]


@pytest.mark.parametrize("name", ["missed before", "missed now"])
def test_a_lesion_of_one_visit_is_looked_for_in_the_other(result, name):
    change = finding(result, name).change
    assert (change.status, change.matched_by) == ("stable", "second look")
    assert change.prior_label in [one.label for one in result.follow_up.prior.findings]
    assert "1 followed from the earlier scan" in result.headline


def test_what_the_later_scan_does_not_cover_is_not_gone(result):
    missing = {one.status: one.prior_position_mm for one in result.follow_up.missing}
    assert len(result.follow_up.missing) == 2
    assert missing["gone"] == pytest.approx(NODULES["gone"][0], abs=1)
    assert missing["not covered"] == pytest.approx(NODULES["beyond"][0], abs=1)
    assert "365 days before: 1 new, 4 stable, 1 grown, 1 shrunk, 1 gone." in result.conclusions[0]


def test_what_the_earlier_scan_does_not_cover_is_not_new(earlier, later):
    backwards = follow(job_for(earlier.scan), earlier, later)
    (beyond,) = [one for one in backwards.findings if one.position_mm[2] > 80]
    assert beyond.change.status == "not covered"
    assert all(one.change.doubling_days is None for one in backwards.findings)
    assert any("no doubling times" in note for note in backwards.notes)


def test_outlines_that_differ_where_the_images_do_not_are_no_growth(earlier, later, result):
    def halve(region):
        inside = region.inside.copy()
        inside[: len(inside) // 2] = False
        return Proposal(Region.around(inside, region.corner), 1.0, "solid")

    halved = measure_proposals(earlier.scan, KIND, map(halve, earlier.regions), "Halves.", 0.5)
    change = finding(follow_again(Blobs(), later, replace(result.follow_up, prior=halved)), "stable").change
    assert change.status == "stable" and change.volume_change_percent > 50
    assert change.volume_change_interval_percent[0] < 0


def test_what_shows_in_both_scans_but_cannot_be_outlined_is_neither_new_nor_gone(earlier, later, result):
    again = follow_again(Failing(), later, replace(result.follow_up, prior=earlier))
    assert finding(again, "missed before").change.status == "not covered"
    assert finding(again, "new").change.status == "new"
    assert sorted(one.status for one in again.follow_up.missing) == ["gone", "not covered", "not covered"]


def test_the_options_of_a_prior_need_one(later):
    with pytest.raises(tl.TomolensError, match="`days` needs `prior`"):
        tl.find_nodules(later.scan, days=30)


def test_the_command_follows_a_chest_from_its_earlier_result(tmp_path):
    hu = chest_phantom(24, 240).hu
    noise_hu = np.random.default_rng(1).integers(-15, 16, hu.shape)
    write_series(tmp_path / "a", hu, spacing_mm=(2.0, 1.5, 1.5), StudyDate="20200101")
    write_series(
        tmp_path / "b",
        hu + noise_hu,
        spacing_mm=(2.0, 1.5, 1.5),
        origin_mm=(30, -5, 400),
        StudyDate="20200410",
    )
    tl.write(tl.find_nodules(tl.read(tmp_path / "a")), tmp_path / "first")
    run(
        "nodules",
        tmp_path / "b",
        tmp_path / "second",
        "--prior",
        tmp_path / "a",
        "--prior-findings",
        tmp_path / "first",
    )
    first, second = (
        json.loads((tmp_path / name / "findings.json").read_text()) for name in ("first", "second")
    )
    uids = {one["tracking_uid"] for one in first["findings"]}
    assert len(uids) >= 2 and (second["days"], second["gone"]) == (100, [])
    assert uids <= {one["tracking_uid"] for one in second["findings"] if one["change"]["status"] == "stable"}
    report = pydicom.dcmread(tmp_path / "second" / "dicom" / "sr.dcm")
    assert uids <= {element.value for element in report.iterall() if element.keyword == "UID"}
    page = (tmp_path / "second" / "report.html").read_text(encoding="utf-8")
    assert not any(date in page for date in ("20200101", "2020-01-01", "20200410", "2020-04-10"))


def test_the_pieces_of_one_lesion_are_compared_together(earlier, later, result):
    whole = later.regions[later.findings.index(finding(later, "stable"))]
    halves = np.arange(len(whole.inside))[:, None, None] < len(whole.inside) // 2
    pieces = [
        Proposal(Region.around(whole.inside & half, whole.corner), 1.0, "solid") for half in (halves, ~halves)
    ]
    split = follow_again(
        Blobs(), measure_proposals(later.scan, KIND, pieces, "Pieces.", 0.5), result.follow_up
    )
    one, other = (piece.change for piece in split.findings[:2])
    assert one.status == other.status == "stable"
    assert one.prior_volume_mm3 + other.prior_volume_mm3 == pytest.approx(earlier.findings[0].volume_mm3)
    assert len({piece.tracking_uid for piece in split.findings}) == len(split.findings)


def test_a_lesion_keeps_its_tracking_uid_over_three_visits(earlier, later, result):
    again = detect(later.scan.with_hu(later.scan.hu + 1), True)
    third = follow(job_for(again.scan), again, result, days=100)
    assert finding(again, "stable").tracking_uid != earlier.findings[0].tracking_uid
    assert finding(third, "stable").tracking_uid == earlier.findings[0].tracking_uid
    assert finding(third, "new").tracking_uid == finding(result, "new").tracking_uid


def test_following_again_changes_nothing(earlier, later, result):
    for again in (
        follow_again(Blobs(), result, result.follow_up),
        follow(job_for(later.scan), result, earlier, 365),
    ):
        assert (again.findings, again.conclusions, again.notes) == (
            result.findings,
            result.conclusions,
            result.notes,
        )
        assert again.follow_up.missing == result.follow_up.missing


def test_a_reader_can_match_a_finding_to_another_lesion(result):
    gone = result.follow_up.missing[0]
    corrected = decide(result, "new", prior_match=gone.prior_position_mm)
    found = finding(corrected, "new")
    assert (found.change.status, found.change.matched_by) == ("stable", "reader")
    assert found.tracking_uid == gone.tracking_uid
    assert [one.status for one in corrected.follow_up.missing] == ["not covered"]
    with pytest.raises(tl.TomolensError, match="outside the earlier scan"):
        decide(result, "new", prior_match=(900, 0, 0))


@pytest.mark.parametrize(("name", "gone"), [("stable", 2), ("missed before", 1)])
def test_a_reader_can_call_a_finding_new(result, name, gone):
    corrected = decide(result, name, prior_match="new")
    assert finding(corrected, name).change.status == "new"
    assert sum(one.status == "gone" for one in corrected.follow_up.missing) == gone
    assert finding(corrected, name).tracking_uid not in [
        one.tracking_uid for one in corrected.follow_up.missing
    ]


def test_a_rejected_finding_is_neither_followed_nor_gone(result):
    label = finding(result, "stable").label
    (rejected,) = [
        one._replace(finding=replace(one.finding, review_status="rejected"))
        for one in result.lesions
        if one.finding.label == label
    ]
    kept = [one for one in result.lesions if one.finding.label != label]
    reviewed = follow_again(Blobs(), with_lesions(result, kept, [rejected]), result.follow_up)
    assert reviewed.findings == tuple(one.finding for one in kept)
    assert reviewed.follow_up.missing == result.follow_up.missing


def test_a_follow_up_is_read_back_whole(result, tmp_path):
    write_data_files(result, tmp_path)
    record = json.loads((tmp_path / "findings.json").read_text())
    assert (record["days"], len(record["gone"]), len(record["not_covered"])) == (365, 1, 1)
    follow_up = read_follow_up(tmp_path, result.follow_up.prior.scan, KIND)
    again = follow_again(Blobs(), read_detection(tmp_path, result.scan), follow_up)
    assert [str(one.change) for one in again.findings] == [str(one.change) for one in result.findings]
    with pytest.raises(tl.TomolensError, match="another scan"):
        read_follow_up(tmp_path, result.scan, KIND)
    (tmp_path / "alignment.npz").write_bytes(b"")
    with pytest.raises(tl.TomolensError, match="damaged"):
        read_follow_up(tmp_path, result.follow_up.prior.scan, KIND)


def test_another_patients_lung_is_refused(later):
    other = measure_proposals(visit(False, patient=1), KIND, [], "Nothing.", 0.5)
    other = replace(other, scan=other.scan.with_hu(np.minimum(other.scan.hu, -500)))
    with pytest.raises(tl.TomolensError, match=r"could not be aligned.*different patients"):
        follow(job_for(later.scan), later, other)


@pytest.mark.parametrize(
    ("after", "uncertainty", "status"),
    [(125, 1, "stable"), (126, 1, "grown"), (75, 1, "stable"), (74, 1, "shrunk"), (150, 70, "stable")],
)
def test_growth_is_over_a_quarter_and_beyond_the_uncertainty(after, uncertainty, status):
    assert change_between(Volume(100, 1), Volume(after, uncertainty), 100).status == status


def test_doubling_and_halving_times():
    doubled = change_between(Volume(100, 0), Volume(200, 200 * np.log(2) / 4), 100)
    assert (doubled.doubling_days, doubled.doubling_days_interval) == (100, pytest.approx((80, 400 / 3)))
    assert change_between(Volume(200, 0), Volume(50, 0), 100).doubling_days == pytest.approx(-50)
    assert change_between(Volume(100, 20), Volume(110, 20), 100).doubling_days_interval[1] is None
    assert change_between(Volume(100, 20), Volume(100, 20), 100).doubling_days is None


def test_days_come_from_the_dates_of_one_patients_scans(tmp_path):
    def scan(name, **tags):
        return tl.read(save(ct_slices(**tags), tmp_path / name))

    first, second = scan("a", StudyDate="20200101"), scan("b", StudyDate="20210101")
    assert days_between(first, second) == (366, ())
    assert days_between(first, first)[0] is days_between(scan("c", StudyDate=""), second)[0] is None
    days, (note,) = days_between(second, first, 90)
    assert days == 90 and "-366 days" in note
    assert days_between(scan("d", PatientID="Anonymous", StudyDate="20201231"), second) == (1, ())
    for prior, given, cause in [
        (scan("e", StudyDate="20220101"), None, "365 days after"),
        (scan("f", PatientID="PHANTOM-2"), 30, "different patient IDs"),
        *((first, days, "above 0") for days in (0, -1, np.nan, np.inf)),
    ]:
        with pytest.raises(tl.TomolensError, match=cause) as refusal:
            days_between(prior, second, given)
        assert "PHANTOM" not in str(refusal.value) and "202" not in str(refusal.value)
