import json
from io import BytesIO

import numpy as np
import pytest
from PIL import Image

from tomolens.io.tables import read_csv
from tomolens.models.card import Card, Preprocessing, ScanRange, Score
from tomolens.report.blocks import Figure, Link, Table, Text, conclusion
from tomolens.report.cards import card_blocks
from tomolens.report.drawing import before_after_png
from tomolens.report.results import write_results
from tomolens.report.tables import latex, markdown, shown


def page_of(folder, *blocks, title="Results"):
    write_results(folder, title, blocks)
    return (folder / "report.html").read_text(encoding="utf-8")


@pytest.mark.parametrize(
    ("cell", "text"),
    [
        (33.123456, "33.12"),
        (0.90001, "0.9000"),
        (0.25, "0.25"),
        (999.99, "1000"),
        (123456.7, "123457"),
        (1.23456e-9, "1.235e-09"),
        (-0.0, "0"),
        (np.float32(1.5), "1.5"),
        (np.int64(123456), "123456"),
        (float("inf"), "inf"),
        (float("nan"), "n/a"),
        (None, ""),
    ],
)
def test_rounding_for_display(cell, text):
    assert shown(cell) == text


def test_data_files_keep_full_precision_and_stay_valid(tmp_path):
    rows = [["third", 1 / 3], ["same", float("inf")], ["none", float("nan")], ["count", np.int64(3)]]
    page_of(tmp_path, Table("t", "Title", ["name", "value"], rows))
    saved = json.loads((tmp_path / "t.json").read_text(encoding="utf-8"), parse_constant=pytest.fail)
    assert [value for _, value in saved["rows"]] == [1 / 3, "inf", None, 3]
    assert float(read_csv(tmp_path / "t.csv")[0]["value"]) == 1 / 3
    assert "0.3333 " in (tmp_path / "t.md").read_text(encoding="utf-8")
    assert r"third & 0.3333 \\" in (tmp_path / "t.tex").read_text(encoding="utf-8")


def test_text_stays_text_in_every_format(tmp_path):
    text = "=a|b\n<i>_5% {x}"
    table = Table("t", text, [text], [[text]], text)
    assert "<i>" not in page_of(tmp_path, table, Text(text, [text]), Figure("f", text, b"", text), title=text)
    assert markdown(table).splitlines()[2] == r"| =a\|b \<i\>\_5% {x} |"
    assert r"=a\textbar{}b \textless{}i\textgreater{}\_5\% \{x\} \\" in latex(table)
    assert (tmp_path / "t.csv").read_text(encoding="utf-8").startswith("\"'=a")


def test_links_are_always_relative(tmp_path):
    links = [[Link("one", "case #1/report.html")], [Link("two", "note:2")]]
    page = page_of(tmp_path, Table("t", "Index", ["Report"], links))
    assert '<a href="case%20%231/report.html">one</a>' in page
    assert 'href="note%3A2"' in page


def test_large_results_are_cut_on_the_page_and_whole_in_their_files(tmp_path):
    table = Table("long", "Long", ["text"], [["x" * 2000]] * 2000)
    figures = [Figure(f"f{number}", "Big", bytes(4_000_000)) for number in range(3)]
    page = page_of(tmp_path, table, *figures)
    assert len(page.encode()) < 15_000_000
    assert "of 2000 rows" in page
    assert 'href="f2.png"' in page
    assert len(read_csv(tmp_path / "long.csv")) == 2000
    assert (tmp_path / "f2.png").stat().st_size == 4_000_000


def test_a_card_is_stated_without_its_patients(tmp_path):
    card = Card(
        name="runs/one",
        task="denoise",
        method="red-cnn",
        summary="The summary.",
        preprocessing=Preprocessing(),
        meant_for=ScanRange(pixel_mm=(0.5, 1), thickness_mm=(3, 3)),
        training_patients=["PATIENT-7"],
        validation_patients=["PATIENT-8"],
        training_keys=[],
        training="The training.",
        recipe={},
        scores=[Score(name="PSNR", value=31.256, unit="dB", method="The method.")],
        credit=["The credit."],
        sha256="ab" * 32,
    )
    page = page_of(tmp_path, *card_blocks(card))
    for text in ("The summary.", "0.5 to 1 mm", "slices 3 mm", "31.26", "The method.", "The credit."):
        assert text in page
    assert "PATIENT" not in page


def test_the_picture_has_both_panels_in_the_soft_tissue_window():
    png = before_after_png(np.full((8, 8), -60.0), np.full((16, 16), 140.0), ("One", "Two"))
    grey = np.asarray(Image.open(BytesIO(png)).convert("L"))
    assert (grey[300, 270], grey[300, 800]) == (64, 191)


def test_a_page_opens_with_its_conclusion(tmp_path):
    table = Table(
        "auc", "Scores", ["Method", "AUC"], [["a", 0.5], ["failed", None], ["b", 0.75], ["c", float("nan")]]
    )
    assert table.leader("AUC") == "By AUC, where higher is better, b has 0.75. The next is a, with 0.5."
    write_results(tmp_path, "Test", [table, conclusion(table.leader("AUC"))])
    page = (tmp_path / "report.html").read_text(encoding="utf-8")
    assert page.index("b has 0.75") < page.index("Scores")
