import ast
import re
import shlex
import shutil
from importlib.util import find_spec

import numpy as np
import pytest
from typer.testing import CliRunner

import tomolens as tl
from tests.cohorts import full_dose, noisier, run
from tests.dicom_factory import write_series
from tomolens import api
from tomolens.cli import app
from tomolens.models.registry import METHODS
from tomolens.tasks.nodules.phantom import chest_phantom
from tools import references

DOCS = references.DOCS
ROOT = DOCS.parent
PAGES = [ROOT / "README.md", *sorted(DOCS.rglob("*.md"))]
TASKS = ["denoise", "upscale", "simulate", "nodules", "bones", "findings"]


def text(page):
    return page.read_text(encoding="utf-8")


def blocks(page, language):
    fenced = re.findall(r"^```(\w*)\n(.*?)^```", text(page), re.DOTALL | re.MULTILINE)
    return [code for named, code in fenced if named == language]


def command_lines(code):
    """The arguments of each `tomolens` command."""
    lines = code.replace("\\\n", " ").splitlines()
    return [shlex.split(line, comments=True)[1:] for line in lines if line.startswith("tomolens ")]


def test_the_cards_page_is_current():
    assert text(DOCS / "cards.md").endswith(run("models").stdout), "run `make docs`"


@pytest.mark.parametrize("name", references.PAGES)
def test_the_references_are_current(name):
    assert text(DOCS / name) == references.PAGES[name](), "run `make docs`"


def test_the_python_reference_has_every_name():
    assert {name for names in references.SECTIONS.values() for name in names} == {*tl.__all__} - {
        "__version__"
    }


def test_the_citation_and_the_changelog_name_this_version():
    assert f"\nversion: {tl.__version__}\n" in text(ROOT / "CITATION.cff")
    assert f"\n## {tl.__version__}\n" in text(ROOT / "CHANGELOG.md")


def test_every_link_leads_to_a_file_and_a_heading():
    def leads(page, path, anchor):
        target = page.parent / (path or page.name)
        if not (target.exists() and anchor):
            return target.exists()
        headings = re.findall(r"^#+ (.*)", text(target), re.MULTILINE)
        return anchor in (re.sub(r"[^\w -]", "", one.lower()).replace(" ", "-") for one in headings)

    links = [
        (page, *link)
        for page in PAGES
        for link in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)", text(page))
    ]
    assert links and not [(page.name, *link) for page, *link in links if not leads(page, *link)]


def test_every_example_uses_real_commands_and_options():
    known = {
        name: {option for one in command.params for option in one.opts}
        for name, command in references.commands().items()
    }
    examples = [words for page in PAGES for code in blocks(page, "sh") for words in command_lines(code)]
    assert examples
    for words in examples:
        options = known.get(" ".join(words[:2])) or known[words[0]]
        if words[0] in ("batch", "serve"):
            options = options.union(*(known[word] for word in words if word in TASKS))
        assert {word for word in words if word.startswith("--")} <= options, words


def test_every_example_imports_real_names():
    examples = [ast.parse(code) for page in PAGES for code in blocks(page, "python")]
    imports = [node for tree in examples for node in tree.body if isinstance(node, ast.ImportFrom)]
    assert imports
    exec("\n".join(map(ast.unparse, imports)), {})


def test_every_benchmark_that_is_named_exists():
    named = {name for page in PAGES for name in re.findall(r"python -m (benchmarks[\w.]*\w)", text(page))}
    assert named and not [name for name in named if find_spec(name) is None]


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


@pytest.mark.parametrize(
    ("name", "block"), [("../README", 0), ("start", -1), ("files", 0), *((task, 0) for task in TASKS)]
)
def test_the_quick_commands_run(name, block, among_inputs):
    # The demo has a test of its own.
    examples = [
        words for words in command_lines(blocks(DOCS / f"{name}.md", "sh")[block]) if words != ["demo"]
    ]
    assert examples
    for words in examples:
        again = ["--overwrite"] if words[0] in TASKS else []
        done = CliRunner().invoke(app, [*words, *again], catch_exceptions=False)
        assert done.exit_code == 0, (words, done.output)


@pytest.mark.parametrize("name", ["../README", "python", "files", "reports", "measures", *TASKS])
def test_the_python_examples_run(name, among_inputs, monkeypatch):
    def one_step(recipe, *, minutes, train=api.train, **arguments):
        return train(recipe, **arguments, settings={"steps": 1, "batch": 1, "validations": 1})

    monkeypatch.setattr(api, "train", one_step)
    examples = blocks(DOCS / f"{name}.md", "python")
    assert examples
    exec("".join(examples), {})
