import numpy as np
import pytest

from tests.report.pages import Screen
from tomolens.core.scan import Scan
from tomolens.studies.reader_study.create import KEY_FILE, PAGE_FILE, create_study
from tomolens.studies.reader_study.summary import score_study


@pytest.fixture
def study(tmp_path):
    scan = Scan.from_array(np.zeros((2, 16, 16)), (1, 1, 1))
    create_study(
        tmp_path, scan, {"dark": scan.with_hu(scan.hu - 100), "light": scan.with_hu(scan.hu + 200)}, 2
    )
    return tmp_path


def sign_in(tab, code):
    tab.fill("#code", code)
    tab.keyboard.press("Enter")


def grade_by_brightness(tab):
    Screen(tab).press(*("543" if Screen(tab).grey(pane=1) > 128 else "123"))


def grades(tab):
    return "".join(tab.locator("#criteria [aria-pressed=true]").all_inner_texts())


def exported(tab, path, button="#export"):
    with tab.expect_download() as download:
        tab.click(button)
    download.value.save_as(path)
    return path


def test_grades_survive_a_reload_and_reach_the_right_method(tab, study):
    tab.set_viewport_size({"width": 320, "height": 640})
    tab.goto((study / PAGE_FILE).as_uri())
    sign_in(tab, "=1,2")
    assert tab.is_visible("#welcome")
    sign_in(tab, "Ré 1")
    for _ in range(2):
        grade_by_brightness(tab)
    tab.reload()
    sign_in(tab, "Ré 1")
    assert (tab.inner_text("#position"), tab.inner_text("#done")) == ("Image 3 of 4", "2 of 4 graded")
    assert tab.evaluate("document.documentElement.scrollWidth") <= 320
    assert not tab.is_visible("#readout")
    assert not [text for text in Screen(tab).legend(1) if "Slice" in text or text.startswith("z ")]
    for _ in range(2):
        grade_by_brightness(tab)
    first = exported(tab, study / "first.csv", "#finish")

    tab.reload()
    tab.keyboard.type("1")
    assert tab.is_visible("#welcome") and not tab.is_visible("#reading")
    sign_in(tab, "ré 1")
    tab.keyboard.type("1")
    assert tab.is_visible("#closed")
    tab.click("#another")
    sign_in(tab, "S2")
    Screen(tab).settle()
    assert (tab.inner_text("#done"), grades(tab)) == ("0 of 4 graded", "")
    tab.get_by_role("group", name="Texture").get_by_role("button", name="4").click()
    scores, agreement, notes, _ = score_study(
        [first, exported(tab, study / "second.csv")], [study / KEY_FILE]
    )
    assert [(*row[:2], *row[2::3]) for row in scores.rows[:2]] == [
        ("Ré 1", "dark", 1, 2, 3),
        ("Ré 1", "light", 5, 4, 3),
    ]
    assert [row[3] for row in agreement.rows] == [0, 1, 0]
    assert "S2 gave 1 of the 12" in notes.paragraphs[0]


def test_a_number_never_overwrites_a_grade_that_was_not_chosen_and_undo_goes_back(tab, study):
    screen = Screen(tab)
    tab.goto((study / PAGE_FILE).as_uri())
    sign_in(tab, "R1")
    screen.press("1", "2")
    tab.reload()
    sign_in(tab, "R1")
    screen.press("3", "4")
    assert (tab.inner_text("#position"), grades(tab)) == ("Image 2 of 4", "4")
    screen.press("ArrowLeft", "5")
    assert grades(tab) == "123"
    screen.press("ArrowDown", "5", "5")
    assert (tab.inner_text("#position"), grades(tab)) == ("Image 1 of 4", "523")
    screen.press("u")
    assert grades(tab) == "123"
    screen.press("u")
    assert (tab.inner_text("#position"), grades(tab)) == ("Image 2 of 4", "")


def test_a_browser_that_keeps_nothing_warns_and_still_exports(tab, study):
    tab.add_init_script("Storage.prototype.setItem = () => { throw new Error('full'); }")
    tab.goto((study / PAGE_FILE).as_uri())
    sign_in(tab, "R1")
    grade_by_brightness(tab)
    assert tab.is_visible("#unsaved")
    assert exported(tab, study / "scores.csv").read_text(encoding="utf-8").splitlines()[1].endswith(",3")
