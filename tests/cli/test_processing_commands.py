import json
import math
import subprocess
import sys
from pathlib import Path

import numpy as np
import pydicom
import pytest
from typer.testing import CliRunner

import tomolens as tl
from tests.cohorts import full_dose, noisier, run
from tests.dicom_factory import write_series
from tomolens.cli import app
from tomolens.cli.options import say
from tomolens.models.registry import METHODS
from tomolens.tasks.bones.phantom import LESIONS
from tomolens.tasks.nodules.phantom import NODULES

WITHOUT_TORCH = "import sys; sys.modules['torch'] = None; from tomolens.cli import main; main()"


@pytest.fixture
def study(tmp_path):
    return write_series(tmp_path / "study", noisier(full_dose()).hu)


def without_torch(*arguments):
    command = [sys.executable, "-c", WITHOUT_TORCH, *map(str, arguments)]
    return subprocess.run(command, capture_output=True, encoding="utf-8", check=False)


def test_denoise_writes_a_derived_series_and_a_report(study, tmp_path):
    before = {path: path.read_bytes() for path in study.iterdir()}
    done = run("denoise", study, tmp_path / "out")
    assert (done.returncode, done.stdout.strip()) == (0, str(tmp_path / "out"))
    assert before == {path: path.read_bytes() for path in study.iterdir()}
    np.testing.assert_allclose(tl.read(tmp_path / "out").hu, tl.denoise(tl.read(study)).hu, atol=0.51)
    header = pydicom.dcmread(next((tmp_path / "out" / "dicom").iterdir()))
    assert tl.load_model("denoise").identity in header.DerivationDescription
    page = (tmp_path / "out" / "report.html").read_text(encoding="utf-8")
    assert "L506" in page and "Phantom^Test" not in page and "PHANTOM-1" not in page

    refused = run("denoise", study, tmp_path / "out")
    assert refused.returncode == 1 and "--overwrite" in refused.stderr and "Traceback" not in refused.stderr
    assert (
        run("denoise", study, tmp_path / "out", "--overwrite", "--strength", 0, "--no-report").returncode == 0
    )
    assert np.array_equal(tl.read(tmp_path / "out").hu, tl.read(study).hu)
    assert not (tmp_path / "out" / "report.html").exists()


@pytest.mark.parametrize(
    ("options", "shape"),
    [(["simulate"], (3, 64, 64)), (["upscale", "--scale", 2, "--slice-mm", 1], (6, 128, 128))],
)
def test_the_other_tasks(study, tmp_path, options, shape):
    assert without_torch(options[0], study, tmp_path / "out", *options[1:]).returncode == 0
    assert tl.read(tmp_path / "out").hu.shape == shape


def test_the_demo_runs_every_task_without_pytorch_and_tells_what_it_found(tmp_path):
    done = without_torch("demo", tmp_path / "demo")
    assert done.returncode == 0, done.stderr
    assert all(Path(line).is_file() for line in done.stdout.splitlines())
    for name in ("demo.png", "before-after.png"):
        assert (tmp_path / "demo" / name).read_bytes().startswith(b"\x89PNG")
    for task, title, annotations in (
        ("nodules", "Lung nodules", NODULES),
        ("bones", "Bone lesions", LESIONS),
    ):
        findings = json.loads((tmp_path / "demo" / task / "findings.json").read_bytes())["findings"]
        hits = [
            [math.dist(f["position_mm"], m.position_mm) < m.diameter_mm / 2 for m in annotations]
            for f in findings
        ]
        assert np.any(hits, axis=0).all()
        false = sum(not any(row) for row in hits)
        assert f"{title}: Found 2 of the 2 put in, with {false} false" in done.stderr
    truth, low, clean = (
        tl.read(tmp_path / "demo" / n).hu for n in ("phantom.nii.gz", "low-dose.nii.gz", "denoised")
    )
    # Four times the dose halves the noise. The error also holds what the edges lose.
    assert 0.45 < (clean - truth).std() / (low - truth).std() < 0.7


@pytest.mark.parametrize(
    ("extra", "module", "command"),
    [
        ("train", "torch", "train denoise --data study --out run"),
        ("train", "torch", "sweep denoise --data study --out runs --vary rate=0.1,0.2"),
        ("train", "torch", "reproduce srcnn --data study --out runs"),
        ("node", "pynetdicom", "serve --spool spool"),
        ("cluster", "dask", "batch denoise study out --scheduler tcp://127.0.0.1:0"),
        ("bm3d", "bm3d", "denoise study out --model bm3d"),
    ],
)
def test_a_command_names_its_extra(extra, module, command, study, monkeypatch):
    monkeypatch.chdir(study.parent)
    monkeypatch.setattr("tomolens.core.errors.find_spec", lambda name: None if name == module else name)
    assert f"'{extra}' extra" in str(CliRunner().invoke(app, command.split()).exception)


def test_training_without_pytorch_gives_no_traceback(study, tmp_path):
    done = without_torch("train", "denoise", "--data", study, "--out", tmp_path / "run")
    assert done.returncode == 1 and "'train' extra" in done.stderr and "Traceback" not in done.stderr


def test_models_shows_one_card():
    assert CliRunner().invoke(app, ["models", "upscale"]).stdout.count("## Model:") == 1
    folder = str(METHODS["denoise"].shipped_folder)
    assert json.loads(CliRunner().invoke(app, ["models", folder, "--json"]).stdout)["task"] == "denoise"
    assert "no card" in str(CliRunner().invoke(app, ["models", "tv"]).exception)


def test_models_lists_the_registry():
    listed = {record["name"]: record for record in json.loads(run("models", "--json").stdout)}
    assert listed.keys() == METHODS.keys() and listed["denoise"]["card"]["task"] == "denoise"


@pytest.mark.parametrize(
    "error", ["MemoryError()", "RuntimeError('Failed to allocate memory for requested buffer')"]
)
def test_running_out_of_memory_is_no_traceback(error, study, tmp_path):
    failing = f"import tomolens.service.jobs as jobs\ndef fail(*_): raise {error}\njobs.open_scan = fail"
    code = f"{failing}\n{WITHOUT_TORCH}"
    done = subprocess.run(
        [sys.executable, "-c", code, "denoise", study, tmp_path / "out"],
        capture_output=True,
        text=True,
        check=False,
    )
    assert done.returncode == 1 and done.stderr.startswith("Error: Memory ran out")


def test_arguments_in_messages_are_shown_as_options(capsys):
    say('Choose another `out`, `slice_mm`, `overwrite=True` or `split="all"`; see `tomolens info` and `hu`.')
    shown = "Choose another OUT, --slice-mm, --overwrite or --split all; see `tomolens info` and `hu`.\n"
    assert capsys.readouterr().err == shown
