import re
from pathlib import Path

import pytest

from tests.cohorts import full_dose, noisier, run
from tests.dicom_factory import write_series

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").rglob("*.md"))]


def text(page):
    return page.read_text(encoding="utf-8")


def test_the_cards_page_is_current():
    assert text(ROOT / "docs" / "cards.md").endswith(run("models").stdout), "run `make docs`"


def test_every_link_leads_to_a_file():
    links = [(page, link) for page in PAGES for link in re.findall(r"\]\((?!https?:)([^)#]+)", text(page))]
    assert links and not [(page.name, link) for page, link in links if not (page.parent / link).exists()]


@pytest.mark.parametrize("name", ["README", "docs/denoise", "docs/upscale", "docs/simulate", "docs/reports"])
def test_the_python_examples_run(name, tmp_path, monkeypatch):
    write_series(tmp_path / "study", noisier(full_dose()).hu)
    monkeypatch.chdir(tmp_path)
    (example,) = re.findall(r"```python\n(.*?)```", text(ROOT / f"{name}.md"), re.DOTALL)
    exec(example, {})
