"""The commands around the detectors, whose own tests are in tests/tasks."""

import json

import pytest
from typer.testing import CliRunner

import tomolens as tl
from tests.detections import STATEMENT, bright_spots, spotted_hu
from tests.dicom_factory import ct_slices, save, write_series
from tomolens.cli import app
from tomolens.service.jobs import describe, make_job

FINDERS = {"nodules": ("find_nodules", "nodule"), "bones": ("find_bone_lesions", "bone lesion")}


def command(*arguments):
    return CliRunner().invoke(app, list(map(str, arguments)))


@pytest.mark.parametrize("task", FINDERS)
def test_the_options_reach_the_detector_and_the_findings_are_printed(task, tmp_path, monkeypatch):
    name, kind = FINDERS[task]
    monkeypatch.setattr(
        f"tomolens.tasks.{task}.inference.{name}",
        lambda scan, model, least, *_: bright_spots(scan, least or 0, kind),
    )
    study, out = write_series(tmp_path / "study"), tmp_path / "out"
    save(ct_slices(spotted_hu(), SeriesInstanceUID="1.2.3"), study, "b")
    assert "`series`" in str(command(task, study, out).exception)
    done = command(task, study, out, "--series", "1.2.3", "--min-score", 0.7, "--no-report")
    assert done.exit_code == 0 and done.stdout.startswith(f"1 {kind} candidate with a score of 0.7")
    assert done.stdout.splitlines()[-1] == str(out) and STATEMENT in done.stdout
    assert len(json.loads((out / "findings.json").read_bytes())["findings"]) == 1
    assert not (out / "report.html").exists()
    assert command(task, study, tmp_path / "mask.mha", "--series", "1.2.3").exit_code == 0
    scan = tl.read(study, "1.2.3")
    assert (tl.read_mask(tmp_path / "mask.mha", scan).labels == getattr(tl, name)(scan).mask.labels).all()


@pytest.mark.parametrize("task", FINDERS)
def test_bad_settings_are_refused_before_the_input_is_read(task, tmp_path):
    for options, cause in (
        (["--min-score", "nan"], "between 0 and 1"),
        (["--model", "denoise"], "for the task denoise"),
    ):
        error = command(task, tmp_path / "absent", tmp_path / "out", *options).exception
        assert isinstance(error, tl.TomolensError) and cause in str(error)


@pytest.mark.parametrize("task", FINDERS)
def test_a_stored_result_is_known_by_the_threshold_that_was_used(task):
    own = tl.load_model(task).decision.min_score
    default, same, other = (
        describe(make_job(task, one)) for one in ({}, {"min-score": own}, {"min-score": 0})
    )
    assert default == same != other
