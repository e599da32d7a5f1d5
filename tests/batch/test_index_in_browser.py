from pathlib import Path

from tests.report.conftest import browser, tab  # noqa: F401
from tomolens.service.batch.index import write_index
from tomolens.service.batch.studies import Study
from tomolens.service.batch.tables import ScanRow

SCANS = [
    ("007", 1.25, 12.04, "4A"),
    ("<b>8</b>", 5.0, 9.0, "2"),
    ("9", 1.25, None, "1"),
    ("10", 0.6, 1030.0, "4B"),
]


def test_the_index_sorts_and_filters(tab, tmp_path):  # noqa: F811
    rows = []
    for participant, thickness_mm, largest_mm, category in SCANS:
        cells = {"study": "s0", "status": "done", "cause": "", "notes": "", "lung_rads": category}
        cells |= {"thickness_mm": thickness_mm, "largest_diameter_mm": largest_mm}
        record = {"findings": [], "statement": "", "assessment": {"lung_rads": category}}
        rows.append(ScanRow(Study(Path(), "", columns={"participant": participant}), cells, record))
    write_index(tmp_path / "index.html", tmp_path, [], rows)
    tab.goto((tmp_path / "index.html").as_uri())

    def shown():
        return tab.locator("tbody tr:visible td:nth-child(2)").all_text_contents()

    tab.get_by_role("button", name="Largest (mm)").click()
    assert shown() == ["<b>8</b>", "007", "10", "9"]
    tab.get_by_role("button", name="Largest (mm)").click()
    assert shown() == ["10", "007", "<b>8</b>", "9"]
    tab.get_by_label("Filter by Thickness (mm)").fill("<= 1,25")
    assert shown() == ["10", "007", "9"]
    tab.get_by_label("Filter by Lung-RADS").select_option("4A")
    assert shown() == ["007"] and tab.get_by_role("status").text_content() == "1 of 4 rows"
