"""The detectors are stand-ins: each bright block is a finding, and its score is its HU over 1000."""

import json
import shutil
from dataclasses import replace

import numpy as np
import pytest
from scipy import ndimage

import tomolens as tl
from tests.cohorts import run
from tests.dicom_factory import write_series
from tests.label_factory import blocks, place_mm, save_luna16_scan, save_mask, save_table, small_scan
from tomolens.core.findings import Proposal
from tomolens.core.regions import Region
from tomolens.datasets.labelled import open_labelled
from tomolens.io.output import staged_output
from tomolens.io.results.folder import write_data_files
from tomolens.models.card import Decision
from tomolens.studies.evaluation import evaluate
from tomolens.tasks import detector_for
from tomolens.tasks.detection.measuring import measure_proposals

A, B, C = (2, 10, 12), (5, 20, 28), (2, 22, 12)
PLACES = "seriesuid,coordX,coordY,coordZ"


def find_blocks(scan, model=None, min_score=0.5, anatomy=None, kind="bone lesion"):
    if scan.hu.max() > 1000:
        raise tl.TomolensError("It holds metal.")
    labels, count = ndimage.label(scan.hu > 200)
    parts = [labels == label for label in range(1, count + 1)]
    proposals = [Proposal(Region.around(part), scan.hu[part].mean() / 1000, "") for part in parts]
    return measure_proposals(scan, detector_for(kind).kind, proposals, "A stand-in.", min_score)


@pytest.fixture(autouse=True)
def stand_ins(monkeypatch):
    monkeypatch.setattr("tomolens.tasks.bones.inference.find_bone_lesions", find_blocks)
    monkeypatch.setattr("tomolens.tasks.nodules.inference.find_nodules", find_blocks)
    monkeypatch.setattr("tomolens.tasks.nodules.inference.nodule_models", lambda model: {"nodules": model})


def detector(task="bones", **card):
    decision = Decision(weights=[1], bias=0, min_score=0.5, statement="A stand-in.")
    card = tl.load_model("denoise").card.model_copy(update=card)
    return tl.Model("blocks", task, abs, card=card, decision=decision)


@pytest.fixture
def masked(tmp_path):
    """Of four lesions one is found, one scores too low, one is not seen, and one is in a refused scan."""
    for name, bright, lesions in (
        ("p1", [(A, 900), (C, 600)], [(2, 10, 13), B]),
        ("p2", [(A, 300)], [A]),
        ("p3", [(A, 2000)], [A]),
        ("p4", [], []),
    ):
        tl.write(small_scan(int(name[1]), bright), tmp_path / "data" / f"{name}.nii")
        save_mask(tmp_path / "data" / f"{name}_mask.nii", *lesions)
    tl.write(small_scan(5), tmp_path / "data" / "p5.nii")
    return tmp_path / "data"


def test_a_detector_is_scored_against_masks(masked, tmp_path):
    result = evaluate(detector(), masked, tmp_path / "out")
    (summary,) = result["summary"]
    assert (summary["Found"], summary["Sensitivity"], summary["False positives a scan"]) == (1, 0.25, 0.25)
    assert summary["Dice"] == pytest.approx(2 / 3)
    assert summary["CPM low"] < summary["CPM"] == pytest.approx((0.25 + 6 * 0.5) / 7)
    assert [row["Found"] for row in result["lesions"]] == ["yes", "no", "no", "no"]
    assert "did not search p3" in str(result) and "no labels: p5" in str(result)
    assert all((tmp_path / "out" / name).exists() for name in ("froc.png", "intervals.csv", "report.html"))


def test_training_patients_are_left_out_refused_or_flagged(masked):
    model = detector(training_keys=[*open_labelled(masked)[0].keys], validation_patients=["p2"])
    result = evaluate(model, masked)
    assert [row["Scan"] for row in result["scans"]] == ["p2", "p3", "p4"]
    assert "trained on them: p1" in str(result) and "validated on p2" in str(result)
    assert "trained on p1, so these scores flatter" in str(evaluate(model, masked, split="all"))
    with pytest.raises(tl.TomolensError, match="trained on p1, and cannot"):
        evaluate(model, masked.rename(masked.with_name("test")))


def test_unusable_requests_are_refused(masked, tmp_path):
    with pytest.raises(tl.TomolensError, match="one task"):
        evaluate([detector(), "tv"], masked)
    with pytest.raises(tl.TomolensError, match="No scan in the data has labels"):
        evaluate(detector(), masked / "p5.nii", tmp_path / "out")
    assert not (tmp_path / "out").exists()


@pytest.fixture
def luna16(tmp_path):
    folder = tmp_path / "luna16"
    uids = [save_luna16_scan(folder / "subset0", n, small_scan(n, [(A, 900), (C, 700)])) for n in range(3)]
    save_table(folder / "annotations.csv", f"{PLACES},diameter_mm", *((u, *place_mm(A), 6) for u in uids))
    save_table(folder / "annotations_excluded.csv", f"{PLACES},diameter_mm", (uids[0], *place_mm(C), -1))
    save_table(tmp_path / "theirs.csv", f"{PLACES},probability", (uids[0], *place_mm(A), 0.9))
    return folder, tmp_path / "theirs.csv", uids


def test_a_model_beside_a_submission(luna16):
    folder, theirs, _ = luna16
    result = evaluate([detector("nodules"), theirs], folder)
    assert [row["CPM"] for row in result["summary"]] == pytest.approx([1, 1 / 3])
    assert result["differences"][0]["Difference"] == pytest.approx(-2 / 3)
    assert [row["False positives"] for row in result["scans"][:3]] == [0, 1, 1]


def test_overlap_with_lidc_is_flagged_until_it_can_be_checked(luna16):
    folder, _, uids = luna16
    model = detector("nodules", training_patients=["LIDC-IDRI-0900"], training_keys=["LIDC-IDRI-0900"])
    assert "cannot be ruled out for 3" in str(evaluate(model, folder))
    rows = [(uid, f"LIDC-IDRI-090{number}") for number, uid in enumerate(uids)]
    save_table(folder / "metadata.csv", "Series UID,Subject ID", *rows)
    said = str(evaluate(model, folder))
    assert "trained on them: LIDC-IDRI-0900" in said and "ruled out" not in said


def test_the_command_scores_a_submission_from_the_tables_alone(luna16):
    folder, theirs, uids = luna16
    shutil.rmtree(folder / "subset0")
    with pytest.raises(tl.TomolensError, match=r"seriesuids\.csv"):
        evaluate(theirs, folder)
    save_table(folder / "seriesuids.csv", uids[0], uids[1:2])
    result = json.loads(run("evaluate", theirs, "--data", folder, "--json").stdout)
    assert result["summary"]["rows"][0]["CPM"] == 0.5


def searched_into(out, study, kind="bone lesion"):
    with staged_output(out) as staged:
        write_data_files(find_blocks(tl.read(study), kind=kind), staged)


@pytest.mark.parametrize("study", ["p{}", "p{}.nii.gz"])
def test_corrected_results_are_labels(tmp_path, study, caplog):
    data = [tmp_path / "studies", tmp_path / "checked"]
    for number in (1, 2, 3):
        scan, path = small_scan(number, [(A, 900)]), data[0] / study.format(number)
        tl.write(scan, path) if path.suffix else write_series(path, scan.hu, PatientID=f"id{number}")
        searched_into(data[1] / f"p{number}", path, "nodule" if number == 3 else "bone lesion")
    corrected = replace(find_blocks(scan).mask, labels=blocks(A, B, C))
    tl.write_mask(corrected, tmp_path / "saved.nii.gz").replace(data[1] / "p1" / "mask.nii.gz")

    def lesions():
        return [series.marks and len(series.marks) for series in open_labelled(data, "bone lesion")]

    assert lesions() == [3, 1, None] and "1 of the masks are just as Tomolens wrote them" in caplog.text
    assert "masks of p2 are a detector's own" in str(evaluate(detector(), data))
    save_mask(data[1] / "p2" / "corrected.nii.gz", A, B)
    assert lesions() == [3, 2, None]


def test_one_result_goes_with_the_only_scan(tmp_path):
    study = tl.write(small_scan(0, [(A, 900)]), tmp_path / "a" / "abdomen.nii")
    searched_into(tmp_path / "b" / "findings", study)
    (series,) = open_labelled([study, tmp_path / "b" / "findings"], "bone lesion")
    np.testing.assert_allclose(series.marks[0].position_mm, place_mm(A), atol=1e-3)


def test_the_copy_of_an_uneven_study_in_its_result_is_not_another_patient(tmp_path):
    places_mm = [(-11, 23, 100 + z) for z in (0, 2, 4, 6, 8, 10, 13, 16)]
    study = write_series(tmp_path / "studies/test/p1", small_scan(0, [(A, 900)]).hu, positions_mm=places_mm)
    searched_into(tmp_path / "checked" / "found", study)
    assert (tmp_path / "checked" / "found" / "image.nii.gz").is_file()
    (series,) = open_labelled([tmp_path / "studies", tmp_path / "checked"], "bone lesion")
    assert (series.patient, series.split, len(series.marks)) == ("p1", "test", 1)


def test_the_result_of_an_array_holds_its_only_scan(tmp_path):
    with staged_output(tmp_path / "p1") as staged:
        write_data_files(find_blocks(small_scan(0, [(A, 900)])), staged)
    (series,) = open_labelled(tmp_path, "bone lesion")
    np.testing.assert_allclose(series.marks[0].position_mm, place_mm(A), atol=1e-3)
