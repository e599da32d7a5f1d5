"""Running the examples of a manual, today's or a release's, among small generated inputs."""

import re
import shlex
import shutil

import numpy as np
import pytest
from typer.testing import CliRunner

import tomolens as tl
from tests.cohorts import full_dose, noisier
from tests.dicom_factory import write_series
from tomolens import api
from tomolens.cli import app
from tomolens.models.registry import METHODS
from tomolens.tasks import TASKS
from tomolens.tasks.nodules.phantom import chest_phantom
from tools import references

ROOT = references.DOCS.parent


def text(page):
    return page.read_text(encoding="utf-8")


def blocks(page, language):
    fenced = re.findall(r"^```(\w*)\n(.*?)^```", text(page), re.DOTALL | re.MULTILINE)
    return [code for named, code in fenced if named == language]


def command_lines(code):
    """The arguments of each `tomolens` command."""
    lines = code.replace("\\\n", " ").splitlines()
    return [shlex.split(line, comments=True)[1:] for line in lines if line.startswith("tomolens ")]


@pytest.fixture(scope="module")
def inputs(tmp_path_factory):
    """All that the examples name. The scan is 16 mm of one lung, with a nodule, and the spine."""
    folder = tmp_path_factory.mktemp("inputs")
    hu = chest_phantom(24, 240).hu[13:21, 40:200, 8:136]
    for name in ("study", "chest", "full"):
        write_series(folder / name, hu, spacing_mm=(2.0, 1.5, 1.5))
    scan = tl.read(folder / "study")
    write_series(folder / "low", noisier(scan).hu, spacing_mm=(2.0, 1.5, 1.5))
    tl.write(tl.Mask(hu > 0, scan.geometry), folder / "liver.seg.nrrd")
    shutil.copytree(METHODS["denoise"].shipped_folder, folder / "runs" / "mine")
    np.save(folder / "chest.npy", hu)
    for seed in (1, 2):
        np.save(folder / f"p{seed}-full.npy", full_dose(seed).hu)
        np.save(folder / f"p{seed}-low.npy", noisier(full_dose(seed), seed=seed + 1000).hu)
    return folder


@pytest.fixture
def among_inputs(inputs, tmp_path, monkeypatch):
    monkeypatch.chdir(shutil.copytree(inputs, tmp_path / "here"))


def run_commands(code):
    # The demo has a test of its own, and the viewer waits for its user.
    examples = [words for words in command_lines(code) if words[0] not in ("demo", "view")]
    assert examples
    for words in examples:
        again = ["--overwrite"] if words[0] in TASKS else []
        done = CliRunner().invoke(app, [*words, *again], catch_exceptions=False)
        assert done.exit_code == 0, (words, done.output)


def train_briefly(monkeypatch):
    def one_step(recipe, *, minutes, train=api.train, **arguments):
        return train(recipe, **arguments, settings={"steps": 1, "batch": 1, "validations": 1})

    monkeypatch.setattr(api, "train", one_step)


def run_python(page, monkeypatch):
    train_briefly(monkeypatch)
    examples = blocks(page, "python")
    assert examples
    exec("".join(examples), {})
