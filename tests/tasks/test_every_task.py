"""The contract that each row of the task table keeps."""

import pickle
from dataclasses import replace

import numpy as np
import pytest

import tomolens as tl
from tests.dicom_factory import write_series
from tomolens.core.errors import NotFiniteError
from tomolens.io.reading import open_scan
from tomolens.models.registry import METHODS
from tomolens.service.jobs import describe, make_job, run_job
from tomolens.tasks import TASKS, task_data_for
from tomolens.tasks.base import ImageJob
from tomolens.tasks.nodules.phantom import chest_phantom
from tomolens.training.recipe import load_recipe

ALONE = [name for name, task in TASKS.items() if task.job.runs_alone]
WITH_MODEL = [name for name in ALONE if "model" in TASKS[name].job.options()]
DETECTORS = [name for name, task in TASKS.items() if task.lesion]


@pytest.fixture(scope="module")
def study(tmp_path_factory):
    """16 mm of one lung, with a nodule, and the spine."""
    hu = chest_phantom(24, 240).hu[13:21, 40:200, 8:136]
    return write_series(tmp_path_factory.mktemp("every") / "study", hu, spacing_mm=(2.0, 1.5, 1.5))


@pytest.mark.parametrize("name", ALONE)
def test_it_reaches_a_worker_writes_a_report_and_leaves_the_input_alone(name, study, tmp_path):
    job, before = make_job(name, {}), {path: path.read_bytes() for path in study.iterdir()}
    assert describe(pickle.loads(pickle.dumps(job))) == describe(job)
    run_job(job, study, tmp_path / "out")
    page = (tmp_path / "out" / "report.html").read_text(encoding="utf-8")
    assert TASKS[name].title in page and "Phantom^Test" not in page
    assert before == {path: path.read_bytes() for path in study.iterdir()}
    if isinstance(job, ImageJob):
        assert np.abs(tl.read(tmp_path / "out").hu - job(open_scan(study)).hu).max() <= 0.51


@pytest.mark.parametrize("name", ALONE)
def test_values_that_are_not_hu_are_refused_and_nothing_is_written(name, study, tmp_path):
    scan = tl.read(study)
    tl.write(tl.Scan(scan.geometry, (scan.hu.clip(-1000, 1000) + 1000) / 2000), tmp_path / "scaled.nii")
    with pytest.raises(tl.TomolensError, match="not Hounsfield"):
        run_job(make_job(name, {}), tmp_path / "scaled.nii", tmp_path / "out")
    assert not (tmp_path / "out").exists()


@pytest.mark.parametrize("name", WITH_MODEL)
def test_a_network_that_gives_nan_is_an_error_not_a_result(name, study, tmp_path):
    sound = tl.load_model(name)
    broken = replace(sound, function=lambda hu: sound.function(hu) * np.nan)
    with pytest.raises(NotFiniteError):
        TASKS[name].job(model=broken).write(open_scan(study), tmp_path)


@pytest.mark.parametrize("name", DETECTORS)
def test_findings_are_the_same_in_any_axis_order(name, study):
    scan, job = tl.read(study), TASKS[name].job(min_score=0.0)
    affine = scan.geometry.affine.copy()
    affine[:, 3] += affine[:, 0] * (len(scan) - 1)
    affine[:, 0] *= -1
    grid = tl.Geometry.from_affine(scan.hu.shape, affine, scan.geometry.thickness_mm)
    usual, flipped = job(scan).findings, job(tl.Scan(grid, scan.hu[::-1].copy())).findings
    assert len(usual) == len(flipped)
    for one, other in zip(usual, flipped, strict=True):
        assert one.type in job.types and one.kind == TASKS[name].kind.name
        assert one.position_mm == pytest.approx(other.position_mm, abs=0.3)


@pytest.mark.parametrize("name", [name for name, method in METHODS.items() if not method.function])
def test_every_recipe_has_task_data_that_takes_its_settings(name):
    recipe = load_recipe(name)
    settings = task_data_for(recipe.task, recipe.method).parse(recipe.data)
    assert recipe.data.keys() <= settings.model_fields_set
