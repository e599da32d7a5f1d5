"""The last release, taken from git: what its manual shows still works, and what it stored still opens."""

import inspect
import io
import json
import os
import re
import subprocess
import sys
import tarfile

import pytest

import tomolens as tl
from tests.cohorts import TINY, write_pairs
from tests.manual import ROOT, among_inputs, blocks, inputs, run_commands, run_python  # noqa: F401
from tools import references

RELEASE = "6f3ec7e"
TASKS = ["denoise", "upscale", "simulate", "nodules", "bones", "findings"]
STORE = """
import sys, tomolens as tl
from tomolens.training.learner import Learner
assert tl.__version__ == "0.2.0"
tl.write(tl.find_nodules(tl.read("study")), "found")
step = Learner.step
Learner.step = lambda self, number, *rest: sys.exit() if number == 2 else step(self, number, *rest)
tl.train("denoise", "pairs", "stopped", settings={settings})
"""


@pytest.fixture(scope="module")
def release(tmp_path_factory):
    archive = subprocess.run(["git", "-C", ROOT, "archive", RELEASE], capture_output=True, check=False)
    if archive.returncode:
        pytest.skip("needs the repository's history")
    folder = tmp_path_factory.mktemp("release")
    with tarfile.open(fileobj=io.BytesIO(archive.stdout)) as files:
        files.extractall(folder, filter="data")
    return folder


def sections(page, level):
    parts = re.split(rf"(?m)^{level} (.*)\n", page.read_text(encoding="utf-8"))[1:]
    return dict(zip(parts[::2], parts[1::2], strict=True))


def test_every_command_keeps_its_options(release):
    commands = references.commands()
    for name, text in sections(release / "docs" / "cli.md", "##").items():
        options = {option for one in commands[name].params for option in one.opts}
        assert set(re.findall(r"(?m)^\| `(--[\w-]+)", text)) <= options, name


def test_every_function_keeps_its_arguments_in_order_and_every_type_its_members(release):
    for name, text in sections(release / "docs" / "api.md", "###").items():
        thing = getattr(tl, name)
        if inspect.isclass(thing):
            shown = re.findall(r"(?m)^\| `(?:\w+\.)?(\w+)", text)
            shown += re.findall(r"`(?:\w+\.)?(\w+)", "".join(re.findall(r"(?m)^(?:Also|Members): .*", text)))
            assert set(shown) <= {*dir(thing), *getattr(thing, "__dataclass_fields__", ())}, name
        else:
            old = re.findall(r"[(,]\s*(\w+)", re.search(r"(?s)tl\.\w+(\(.*?) ->", text)[1])
            assert list(inspect.signature(thing).parameters)[: len(old)] == old, name


def test_every_import_that_it_shows_works(release):
    code = "\n".join(one for page in (release / "docs").rglob("*.md") for one in blocks(page, "python"))
    exec("\n".join(re.findall(r"(?m)^from tomolens.*", code)), {})
    exec("from tomolens.io.lidc import read_lidc\nfrom tomolens.report.results import write_results", {})
    exec("from tomolens.report.blocks import Figure, Table, Text", {})


@pytest.mark.usefixtures("among_inputs")
@pytest.mark.parametrize("name", ["../README", "files", "findings"])
def test_its_commands_run(name, release):
    run_commands(blocks(release / "docs" / f"{name}.md", "sh")[0])


@pytest.mark.usefixtures("among_inputs")
@pytest.mark.parametrize("name", ["../README", "python", "files", "reports", "measures", *TASKS])
def test_its_python_examples_run(name, release, monkeypatch):
    run_python(release / "docs" / f"{name}.md", monkeypatch)


@pytest.mark.usefixtures("among_inputs")
def test_its_models_open_and_run(release):
    folders = {path.name: path for path in (release / "src/tomolens/models/shipped").iterdir()}
    for folder in folders.values():
        stored = json.loads((folder / "card.json").read_bytes())
        assert tl.load_model(folder).card.model_dump(mode="json", exclude_unset=True) == stored
    for name in ("nodules", "nodule-patches", "nodule-outline"):
        assert tl.find_nodules(tl.read("study"), folders[name]).findings, name


@pytest.mark.usefixtures("among_inputs")
def test_its_result_is_replaced_and_its_unfinished_run_resumes(release, tmp_path, caplog):
    here, settings = tmp_path / "here", TINY | {"checkpoint_seconds": 0}
    write_pairs(here / "pairs", "p1", "p2")
    environment = os.environ | {"PYTHONPATH": str(release / "src")}
    subprocess.run([sys.executable, "-c", STORE.format(settings=settings)], env=environment, check=True)

    tl.write(tl.find_nodules(tl.read("study")), "found", overwrite=True)
    assert json.loads((here / "found" / "findings.json").read_bytes())["tomolens_version"] == tl.__version__
    caplog.set_level("INFO")
    assert "4 steps" in tl.train("denoise", "pairs", "stopped", settings=settings).card.training
    assert "Resuming at step 2" in caplog.text
