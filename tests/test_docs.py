import ast
import doctest
import re
from importlib.util import find_spec

import numpy as np
import pytest

import tomolens as tl
from tests.cohorts import run
from tests.manual import (  # noqa: F401
    ROOT,
    among_inputs,
    blocks,
    command_lines,
    inputs,
    run_commands,
    run_python,
    text,
    train_briefly,
)
from tomolens.tasks import TASKS
from tools import references

DOCS = references.DOCS
PAGES = [ROOT / "README.md", *sorted(DOCS.rglob("*.md"))]
GUIDES = ["denoise", "sharpen", "upscale", "simulate", "nodules", "bones", "anatomy", "findings", "follow-up"]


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


@pytest.mark.parametrize(
    ("name", "block"), [("../README", 0), ("start", -1), ("files", 0), *((name, 0) for name in GUIDES)]
)
@pytest.mark.usefixtures("among_inputs")
def test_the_quick_commands_run(name, block):
    run_commands(blocks(DOCS / f"{name}.md", "sh")[block])


@pytest.mark.parametrize("name", ["../README", "python", "files", "reports", "measures", *GUIDES])
@pytest.mark.usefixtures("among_inputs")
def test_the_python_examples_run(name, monkeypatch):
    run_python(DOCS / f"{name}.md", monkeypatch)


@pytest.mark.usefixtures("among_inputs")
@pytest.mark.parametrize("name", sorted({*tl.__all__} - {"__version__"}))
def test_the_docstrings_examples_run(name, monkeypatch):
    test = doctest.DocTestParser().get_doctest(getattr(tl, name).__doc__, {"tl": tl, "np": np}, name, None, 0)
    train_briefly(monkeypatch)
    assert doctest.DocTestRunner().run(test).failed == 0
