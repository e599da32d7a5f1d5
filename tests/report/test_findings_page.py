import numpy as np
import pytest
from PIL import Image

import tomolens as tl
from tests.detections import SpotJob, bright_spots, spotted_hu
from tests.dicom_factory import write_series
from tests.report.pages import Screen, page_data, positions_of, printed, unpacked
from tomolens.core.resample import transpose
from tomolens.io.results.review import Review
from tomolens.report import findings
from tomolens.report.detections import write_detection
from tomolens.report.finding_views import three_views
from tomolens.tasks.detection.results import read_review
from tomolens.tasks.detection.review import Reviewer


def landmarked():
    """A spot, with marks 10 mm to its left (-100), 12 mm behind it (-200) and 14 mm above it (-300)."""
    hu = np.zeros((20, 40, 40))
    hu[7:10, 18:23, 18:23], hu[8, 20, 30], hu[8, 32, 20], hu[15, 20, 20] = 900, -100, -200, -300
    return tl.Scan.from_array(hu, (2, 1, 1), (5, -7, 30))


def views_of(scan):
    found = bright_spots(scan)
    return three_views(scan, found.findings[0].position_mm, found.regions[0])


@pytest.mark.parametrize("order", [(0, 1, 2), (2, 0, 1), (1, 2, 0)])
@pytest.mark.parametrize("flipped", [0, 1, 2])
def test_the_planes_hang_the_radiological_way_for_any_axes(order, flipped):
    scan = transpose(landmarked(), order)
    affine = scan.geometry.affine.copy()
    affine[:, 3] += affine[:, flipped] * (scan.hu.shape[flipped] - 1)
    affine[:, flipped] *= -1
    views = views_of(tl.Scan(tl.Geometry.from_affine(scan.hu.shape, affine), np.flip(scan.hu, flipped)))
    assert ["".join(view.hanging.letters) for view in views] == ["ALPR", "SLIR", "SPIA"]
    axial, coronal, sagittal = (view.hu for view in views)
    assert (axial[60, 70], axial[72, 60], coronal[60, 70], coronal[46, 60]) == (-100, -200, -100, -300)
    assert (sagittal[60, 72], sagittal[46, 60]) == (-200, -300)
    for view, half_mm in zip(views, ((2.5, 2.5), (2.5, 3), (2.5, 3)), strict=True):
        (outline,) = view.outlines
        assert outline.max(0) - 60.5 == pytest.approx(half_mm) == 60.5 - outline.min(0)


def test_a_hole_in_the_stack_is_not_drawn_as_tissue(tmp_path):
    positions_mm = [(0, 0, z) for z in (0, 2, 4, 6, 40, 42, 44, 46)]
    coronal = views_of(tl.read(write_series(tmp_path, spotted_hu(), positions_mm=positions_mm)))[1]
    middle = len(coronal.hu) // 2
    z_mm = coronal.centre_mm[2] + (middle - np.arange(len(coronal.hu))) * coronal.pitch_mm
    scanned = (np.abs(z_mm - 3) <= 4) | (np.abs(z_mm - 43) <= 4)
    assert np.array_equal(coronal.hu[:, middle] > -2000, scanned)


def test_the_page_and_picture_hold_the_scans_values_and_no_identity(tmp_path):
    scan = tl.read(
        write_series(tmp_path / "in", spotted_hu(), spacing_mm=(2, 1, 1), SeriesDescription="Smith")
    )
    found = bright_spots(scan, models=[tl.load_model("denoise")])
    out = tl.write(found, tmp_path / "out")
    planes = page_data(out / "report.html")["blocks"]["2"]["near"]["planes"]
    assert np.array_equal([unpacked(plane) for plane in planes], scan.hu)
    assert positions_of(planes[5])[13, 11] == pytest.approx(scan.geometry.to_patient([5, 13, 11]))
    page = (out / "report.html").read_text(encoding="utf-8")
    assert "is meant for pixels" in page and "Measured performance" in page and "&lt;real&gt;" in page
    private = ("Phantom^", "PHANTOM-1", "20000101", "Smith", found.findings[0].instance_uid, str(tmp_path))
    assert not [text for text in private if text in page]
    red, green, _ = np.asarray(Image.open(out / "pictures/finding-002.png"), int)[48:408, 14:374].T
    across, down = np.nonzero(red - green > 100)
    assert (np.ptp(across), np.ptp(down)) == pytest.approx((4 * 4.5, 5 * 4.5), abs=2)


def four_findings(**details):
    hu = spotted_hu()
    hu[0, 12, 15], hu[7, 5, 15] = 500, 400
    return bright_spots(tl.Scan.from_array(hu, (2, 1, 1)), **details)


def open_page(tab, found, folder, **details):
    folder.mkdir()
    write_detection(found, folder, **details)
    tab.goto((folder / "report.html").as_uri())
    return Screen(tab)


def totals(tab):
    return tab.locator("#summary dd").all_inner_texts()[:3]


def test_a_finding_scrolls_and_its_outline_is_to_scale(tab, tmp_path):
    screen = open_page(tab, four_findings(notes=["A <b>note</b>"]), tmp_path / "out", label="Trial 3")
    assert "A <b>note</b>" in tab.inner_text(".limits") and "Trial 3 · scan " in tab.inner_text("header")
    screen.press("ArrowRight")
    assert tab.inner_text("#name") == "Nodule 2" and "Slice 6" in screen.legend()
    assert screen.reading()[0] == [600]
    outline, box = screen.coloured([0xFF, 0x6B, 0x61]), screen.canvas().bounding_box()
    # The number beside the outline has its colour too.
    left, bottom = outline[:, 0].min() + box["x"], outline[:, 1].max() + box["y"]
    assert (left, bottom) == pytest.approx(screen.pixel_of((8.5, 15.5, 10)), abs=3)
    screen.press("ArrowDown", "ArrowDown")
    assert "Slice 4" in screen.legend() and not len(screen.coloured([0xFF, 0x6B, 0x61]))
    screen.press("ArrowUp", "o")
    assert not len(screen.coloured([0xFF, 0x6B, 0x61]))


def test_decisions_change_the_totals_survive_a_reload_and_export_as_a_review(tab, tmp_path):
    found = four_findings()
    screen = open_page(tab, found, tmp_path / "out")
    screen.settle()
    assert totals(tab) == ["4", "5.5 mm", "148 mm³"]
    screen.press("a", "r", "t", "n")
    tab.keyboard.type("a <i>scar</i>")
    screen.press("Enter", "r", "u")
    tab.reload()
    screen.settle()
    assert (totals(tab)[::2], tab.inner_text("#name")) == (["3", "28 mm³"], "Nodule 3")
    assert "a <i>scar</i>" in tab.inner_text("#findings")
    with tab.expect_download() as download:
        tab.click("text=Export review")
    download.value.save_as(tmp_path / "review.json")
    detection, review = read_review(tmp_path / "review.json", found.scan)
    reviewed = Reviewer(detection, SpotJob()).apply(review)
    assert [(one.label, one.review_status) for one in reviewed.findings] == [
        (1, "accepted"),
        (3, None),
        (4, None),
    ]
    assert (reviewed.findings[1].note, reviewed.findings[1].edits) == ("a <i>scar</i>", ("type",))
    assert reviewed.total_volume_mm3 == 28 and Review.read(tmp_path / "review.json").scan in tab.title()


def test_seventeen_findings_sort_fit_a_phone_and_print(tab, tmp_path):
    hu = np.zeros((3, 60, 60))
    for at in range(17):
        hu[1, at // 6 * 20 : at // 6 * 20 + at + 1, at % 6 * 10 : at % 6 * 10 + 3] = 900 - 10 * at
    found = bright_spots(tl.Scan.from_array(hu, (2, 1, 1)))
    screen = open_page(tab, found, tmp_path / "out")
    tab.click("th:has-text('Volume')")
    screen.settle()
    assert tab.locator("#findings td:first-child").all_inner_texts() == [str(17 - at) for at in range(17)]
    assert tab.inner_text("#name") == "Nodule 17" and tab.evaluate("lesions.scrollTop") == 0
    is_cut = "(one) => one.scrollWidth > one.clientWidth + 1 || one.scrollHeight > one.clientHeight + 1"
    assert not tab.eval_on_selector(".table:has(#findings)", is_cut)
    for paper in ("A4", "Letter"):
        text, sizes = printed(tab, tmp_path / f"{paper}.pdf", paper)
        assert [width / height for width, height in sizes] == pytest.approx([1108 / 360] * 17, rel=0.02)
        assert not [cell for row in found.table() for cell in row if cell not in text]
    tab.set_viewport_size({"width": 390, "height": 800})
    screen.settle()
    assert tab.evaluate("document.documentElement.scrollWidth") <= 390
    assert tab.eval_on_selector_all(
        "td", "cells => cells.every((one) => one.getBoundingClientRect().right <= 390)"
    )


def test_the_region_not_assessed_is_drawn_with_or_without_findings(tab, tmp_path):
    hidden = np.zeros((8, 24, 32), bool)
    hidden[:, 14:22, 18:28] = True
    screen = open_page(tab, four_findings(not_assessed=hidden), tmp_path / "some")
    tab.mouse.move(*screen.pixel_of((23, 18, 2)))
    assert "Not assessed" in screen.readout()
    with_hatching = len(screen.coloured([0xF0, 0xC6, 0x74]))
    screen.press("o")
    assert with_hatching > len(screen.coloured([0xF0, 0xC6, 0x74])) + 200
    open_page(tab, four_findings(min_score=1, not_assessed=hidden), tmp_path / "none")
    assert tab.inner_text("figcaption").startswith("Not assessed") and tab.is_visible("figure img")


def test_a_page_with_no_room_keeps_true_totals_and_points_to_the_pictures(tab, tmp_path, monkeypatch):
    monkeypatch.setattr(findings, "_PAGE_BYTES", 0)
    monkeypatch.setattr(findings, "_MOST_ROWS", 3)
    open_page(tab, four_findings(), tmp_path / "out")
    assert "best 3 of 4 findings" in tab.inner_text("main")
    assert tab.get_attribute("#file:visible", "href") == "pictures/finding-001.png"
    tab.click("text=Reject")
    assert totals(tab)[::2] == ["3", "124 mm³"]
