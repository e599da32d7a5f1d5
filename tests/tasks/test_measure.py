"""Findings from a reader's mask, points or review."""

import json
import shutil

import numpy as np
import pydicom
import pytest
import SimpleITK
from typer.testing import CliRunner

import tomolens as tl
from tests.detections import SpotJob, bright_spots, spotted_hu
from tests.dicom_factory import write_series
from tomolens.cli import app
from tomolens.core.columns import finding_record
from tomolens.datasets.labelled import open_labelled
from tomolens.io.results.review import Decision, Review
from tomolens.tasks.detection.results import read_detection, read_reviewed
from tomolens.tasks.measure import Measure
from tomolens.tasks.measure.inference import measure


@pytest.fixture(autouse=True)
def _no_networks(monkeypatch):
    for module in ("detection.review", "measure.inference"):
        monkeypatch.setattr(f"tomolens.tasks.{module}.detector_job", lambda kind: SpotJob())


@pytest.fixture(scope="module")
def written(tmp_path_factory):
    folder = tmp_path_factory.mktemp("measure")
    found = bright_spots(tl.read(write_series(folder / "in", spotted_hu())))
    return found, tl.write(found, folder / "out")


@pytest.fixture
def found(written):
    return written[0]


@pytest.fixture
def out(written, tmp_path):
    return shutil.copytree(written[1], tmp_path / "out")


def records(findings):
    return [finding_record(finding) for finding in findings]


def correct(path, change):
    image = SimpleITK.ReadImage(path)
    labels = SimpleITK.GetArrayFromImage(image)
    change(labels)
    changed = SimpleITK.GetImageFromArray(labels)
    changed.CopyInformation(image)
    SimpleITK.WriteImage(changed, path)


def review_of(found, *decisions):
    return Review.blank(found).model_copy(update={"decisions": decisions})


@pytest.mark.parametrize("name", ["mask.nii.gz", "mask.seg.nrrd", "dicom/seg.dcm", "dicom/rtstruct.dcm"])
def test_an_untouched_mask_gives_the_same_findings(found, out, tmp_path, name):
    assert records(measure(found.scan, out / name).findings) == records(found.findings)
    alone = measure(found.scan, shutil.copy(out / name, tmp_path), "nodule")
    for key in ("label", "tracking_uid", "volume_mm3"):
        assert [getattr(one, key) for one in alone.findings] == [getattr(one, key) for one in found.findings]


@pytest.mark.parametrize("name", ["mask.nii.gz", "mask.seg.nrrd"])
def test_a_corrected_mask_says_what_changed_whatever_its_numbers(found, out, name):
    def change(labels):
        labels[labels == 1] = 7
        labels[6][labels[6] == 2] = 0
        labels[0, 2:4, 2:4] = 7

    correct(out / name, change)
    for after in (measure(found.scan, out / name), read_reviewed(out, found.scan)):
        same, cut, new = after.findings
        assert records([same]) == records(found.findings[:1]) and after.reviewed
        assert (cut.label, cut.edits, cut.tracking_uid) == (2, ("outline",), found.findings[1].tracking_uid)
        assert cut.volume_mm3 == pytest.approx(found.findings[1].volume_mm3 * 2 / 3)
        assert (new.label, new.edits, new.score) == (3, ("added",), None)


def test_a_review_and_a_corrected_mask_in_one_result_both_count(found, out):
    review_of(found, Decision(label=1, status="accepted"), Decision(label=2, note="Seen")).write(
        out / "review.json"
    )
    correct(out / "mask.nii.gz", lambda labels: np.putmask(labels, labels == 1, 0))
    for job in (Measure(mask=out / "mask.nii.gz"), Measure(review=out / "review.json")):
        after = job(found.scan)
        assert [(one.label, one.note) for one in after.findings] == [(2, "Seen")]
        assert after.uncounted[0].finding.review_status == "rejected"


def test_a_review_that_comes_alone_gives_a_full_result_that_can_be_reviewed_again(found, tmp_path):
    review_of(found, Decision(label=1, status="rejected")).write(tmp_path / "mailed.json")
    out = tl.write(measure(found.scan, review=tmp_path / "mailed.json"), tmp_path / "checked")
    again = read_detection(out, found.scan)
    assert records(again.findings) == records(found.findings[1:]) and again.statement == found.statement
    assert np.array_equal(measure(found.scan, out / "dicom/seg.dcm").mask.labels, 2 * (found.scan.hu == 600))
    review_of(again, Decision(label=1, status="accepted")).write(out / "review.json")
    assert np.array_equal(read_reviewed(out, found.scan).mask.labels, found.mask.labels)


def test_a_review_saved_into_another_result_takes_nothing_from_it(found, out):
    other = bright_spots(found.scan, 0.7, "bone")
    review_of(other).write(out / "review.json")
    assert records(measure(found.scan, review=out / "review.json").findings) == records(other.findings)


def test_the_command_writes_a_result_that_trains_directly(found, out, tmp_path, caplog):
    data = tmp_path / "data"
    study = shutil.copytree(found.scan.source.path, data / "study")
    review_of(found, Decision(label=1, status="rejected")).write(out / "review.json")
    done = CliRunner().invoke(
        app, ["measure", str(study), str(data / "result"), "--review", str(out / "review.json")]
    )
    assert done.exit_code == 0 and "1 rejected" in done.stdout
    for _ in ("with the manifest", "without it"):
        (series,) = open_labelled(data)
        (annotation,) = series.labels.read().annotations
        assert annotation.region.dice(found.regions[1]) == 1 and "nobody has checked" not in caplog.text
        (data / "result" / ".tomolens.json").unlink(missing_ok=True)


def test_each_piece_of_a_binary_mask_is_a_finding(found):
    drawn = measure(found.scan, found.scan.hu > 300, "bone")
    assert sorted(one.mean_hu for one in drawn.findings) == pytest.approx([600, 900])
    assert drawn.headline.startswith("2 bone lesions from a reader") and "several pieces" in drawn.notes[-1]
    assert measure(found.scan, found.scan.hu > 5000, "bone").findings == ()


def test_points_are_outlined_and_numbered_by_their_rows(found, tmp_path):
    places = [
        found.findings[1].position_mm,
        found.scan.geometry.to_patient((0, 0, 0)),
        found.findings[0].position_mm,
    ]
    lines = [
        f"{x:.2f};{y:.2f};{z:.2f};{size}" for (x, y, z), size in zip(places, ("4.5", "", ""), strict=True)
    ]
    (tmp_path / "points.csv").write_text("\n".join(["X;Y;Z;diameter_mm", *lines]).replace(".", ","))
    after = measure(found.scan, kind="nodule", points=tmp_path / "points.csv")
    assert [(one.label, round(one.mean_hu)) for one in after.findings] == [(1, 600), (3, 900)]
    assert "No. 2 is not counted. Nothing stands out there." in after.notes
    with pytest.raises(tl.TomolensError, match=r"Point 1.*as RAS"):
        measure(found.scan, kind="nodule", points=np.multiply(places[0], (-1, -1, 1)))


def test_a_lesion_within_a_body_outline_is_chosen_by_name(found, out, tmp_path):
    structures, path = pydicom.dcmread(out / "dicom/rtstruct.dcm"), tmp_path / "planned.dcm"
    structures.StructureSetROISequence[1].ROIName = "Body"
    around = found.scan.geometry.to_patient([(1, 1, 1), (1, 1, 30), (1, 22, 30), (1, 22, 1)])
    structures.ROIContourSequence[1].ContourSequence[0].ContourData = around.round(3).ravel().tolist()
    structures.save_as(path)
    (chosen,) = measure(found.scan, path, "nodule", segment="Nodule 1").findings
    assert chosen.volume_mm3 == found.findings[0].volume_mm3
    for segment, cause in (((), "overlap"), ("GTV", "no segment")):
        with pytest.raises(tl.TomolensError, match=f"{cause}.*: Nodule 1, Body"):
            measure(found.scan, path, "nodule", segment=segment)
    assert [one.label for one in measure(found.scan, found.mask, "nodule", segment="Nodule 2").findings] == [
        2
    ]


def test_a_result_of_format_version_1_is_read_and_keeps_the_tracking_uids_of_its_seg(found, out):
    record = json.loads((out / "findings.json").read_bytes())
    old = ("kind", "statement", "min_score", "notes", "models")
    findings = [{key: one[key] for key in [*one][:12]} for one in record["findings"]]
    (out / "findings.json").write_text(
        json.dumps({key: record[key] for key in old} | {"format_version": 1, "findings": findings})
    )
    (out / "outlines.json").unlink()
    assert records(read_detection(out, found.scan).findings) == records(found.findings)
    with pytest.raises(tl.TomolensError, match="another scan"):
        read_detection(out, found.scan.with_hu(found.scan.hu + 1))


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ({}, "nothing to measure"),
        ({"mask": spotted_hu() > 300}, "Say with `kind`"),
        ({"mask": spotted_hu(), "kind": "nodule"}, "whole numbers"),
        ({"mask": np.ones((2, 2, 2)), "kind": "nodule"}, "shape"),
        ({"mask": spotted_hu() > 300, "kind": "cyst"}, "not 'cyst'"),
        ({"mask": "a.nii", "points": "b.csv"}, "alone"),
        ({"points": [(1, 2)], "kind": "nodule"}, "three numbers"),
        ({"review": "absent.json"}, "does not exist"),
    ],
)
def test_what_cannot_be_measured_is_refused(found, arguments, cause):
    with pytest.raises(tl.TomolensError, match=cause):
        measure(found.scan, **arguments)
