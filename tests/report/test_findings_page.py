import numpy as np
import pytest
from PIL import Image

import tomolens as tl
from tests.detections import bright_spots, spotted_hu
from tests.dicom_factory import write_series
from tests.report.pages import page_data, unpacked
from tomolens.core.resample import transpose
from tomolens.report import findings
from tomolens.report.finding_views import three_views


def landmarked():
    """A spot, with marks 10 mm to its left (-100), 12 mm behind it (-200) and 14 mm above it (-300)."""
    hu = np.zeros((20, 40, 40))
    hu[7:10, 18:23, 18:23], hu[8, 20, 30], hu[8, 32, 20], hu[15, 20, 20] = 900, -100, -200, -300
    return tl.Scan.from_array(hu, (2, 1, 1), (5, -7, 30))


def views_of(scan):
    found = bright_spots(scan)
    return three_views(scan, found.findings[0], found.regions[0])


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
    axial = unpacked(page_data(out / "report.html")[1]["views"][0])
    assert np.array_equal(axial[47:71, 50:82], scan.hu[5])
    page = (out / "report.html").read_text(encoding="utf-8")
    assert "Meant for scans" in page and "Measured performance" in page and "&lt;real&gt;" in page
    private = ("Phantom^", "PHANTOM-1", "20000101", "Smith", found.findings[0].instance_uid, str(tmp_path))
    assert not [text for text in private if text in page]
    red, green, _ = np.asarray(Image.open(out / "pictures/finding-002.png"), int)[48:408, 14:374].T
    across, down = np.nonzero(red - green > 100)
    assert (np.ptp(across), np.ptp(down)) == pytest.approx((4 * 4.5, 5 * 4.5), abs=2)


@pytest.fixture
def opened(tab, tmp_path, monkeypatch):
    """Four findings, of which the page lists three and has pictures of two."""
    hu = spotted_hu()
    hu[0, 12, 15], hu[7, 5, 15] = 500, 400
    found = bright_spots(tl.Scan.from_array(hu, (2, 1, 1)), notes=["A <b>note</b>"])
    whole = page_data(tl.write(found, tmp_path / "whole") / "report.html")
    sizes = [sum(len(view["data"] + view["outline"]) for view in entry["views"]) for entry in whole]
    monkeypatch.setattr(findings, "_PICTURE_BYTES", sum(sizes[:3]) - 1)
    monkeypatch.setattr(findings, "_MOST_ROWS", 3)
    tab.goto((tl.write(found, tmp_path / "out") / "report.html").as_uri())
    assert showing(tab) == "Nodule 1"
    return tab


def showing(tab):
    tab.wait_for_selector("#viewer[aria-busy=false]")
    return tab.inner_text("#name")


def centre_grey(tab):
    return tab.evaluate("$('.stage canvas').getContext('2d').getImageData(60, 60, 1, 1).data[0]")


def test_the_table_sorts_and_the_mouse_and_keys_choose_a_finding(opened):
    tab, numbers = opened, opened.locator("#findings td:first-child")
    assert tab.inner_text(".notes") == "A <b>note</b>"
    assert "best 3 of 4 findings" in tab.inner_text("#viewer")
    assert "".join(tab.locator(".stage .letter").all_inner_texts()) == "ALPRSLIRSPIA"
    tab.keyboard.press("b")
    assert centre_grey(tab) == 198
    tab.click("th:has-text('Volume')")
    assert numbers.all_inner_texts() == ["3", "1", "2"]
    tab.keyboard.press("Enter")
    assert numbers.all_inner_texts() == ["2", "1", "3"]
    tab.keyboard.press("ArrowUp")
    assert (showing(tab), centre_grey(tab)) == ("Nodule 2", 156)
    outline = tab.locator(".stage path").first
    assert outline.is_visible()
    tab.keyboard.press("o")
    assert not outline.is_visible() and tab.get_attribute("#outline", "aria-pressed") == "false"
    tab.click("#findings tbody tr:last-child")
    assert showing(tab) == "Nodule 3" and not tab.locator(".stage canvas").first.is_visible()
    assert tab.get_attribute("#file:visible", "href") == "pictures/finding-003.png"
    tab.click("#previous")
    assert (showing(tab), centre_grey(tab)) == ("Nodule 1", 198)


def test_outlines_and_scale_bars_are_true_in_a_narrow_window(opened):
    tab = opened
    tab.set_viewport_size({"width": 320, "height": 640})
    tab.keyboard.press("+")
    for stage, width_mm in zip(tab.locator(".stage").all(), (3, 3, 2), strict=True):
        per_mm, bar = stage.locator("canvas").bounding_box()["width"] / 121, stage.locator(".scale")
        assert bar.bounding_box()["width"] / per_mm == pytest.approx(float(bar.inner_text()[:-3]), rel=0.01)
        drawn = stage.locator("path").evaluate("path => path.getBoundingClientRect().width")
        assert drawn / per_mm == pytest.approx(width_mm, rel=0.02)
    assert tab.evaluate("document.documentElement.scrollWidth") <= 320
