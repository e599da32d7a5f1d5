from io import BytesIO

import numpy as np
import pytest
from PIL import Image

from tests.report.pages import report
from tomolens.core.scan import Scan


def settled(tab):
    tab.wait_for_selector("#viewer[aria-busy=false]")


def grey(tab, canvas):
    return tab.evaluate(f"$('#{canvas}').getContext('2d').getImageData(8, 8, 1, 1).data[0]")


def on_screen(tab, *fractions):
    """The grey that a viewer sees at fractions of the way across the comparison."""
    pixels = np.asarray(Image.open(BytesIO(tab.locator("#comparison").screenshot())).convert("L"))
    return [pixels[int(0.4 * len(pixels)), int(part * pixels.shape[1])] for part in fractions]


@pytest.fixture
def opened(tab, tmp_path):
    """Slice k holds 10 k - 20 HU, and the processing adds 20. The field is 64 mm wide and 32 mm high."""
    scan = Scan.from_array(np.arange(-2, 14)[:, None, None] * np.full((32, 32), 10), (2, 1, 2))
    report(tmp_path / "report.html", scan, lambda hu: hu + 20, title="A </title> & <b>B</b>")
    tab.goto((tmp_path / "report.html").as_uri())
    settled(tab)
    return tab


def test_keys_wheel_and_slider_move_through_slices_windows_and_views(opened):
    tab = opened
    assert tab.inner_text("h1") == "A </title> & <b>B</b>"
    assert tab.inner_text("#position") == "Slice 9 of 16 · z = 16.0 mm"
    assert [grey(tab, name) for name in ("before", "after", "difference")] == [140, 153, 178]
    tab.keyboard.press("l")
    assert grey(tab, "before") == 240
    tab.click("text=Bone")
    assert grey(tab, "before") == 79
    tab.keyboard.press("ArrowDown")
    settled(tab)
    assert tab.inner_text("#position").startswith("Slice 6 ")
    tab.hover("#difference")
    assert tab.inner_text("#readout") == "30 → 50 HU"
    tab.mouse.wheel(0, 100)
    tab.wait_for_selector("#position:has-text('Slice 4 ')")
    tab.press("#slider", "Home")
    tab.wait_for_selector("#position:has-text('Slice 15 ')")
    assert tab.locator("#comparison .letter").all_inner_texts() == list("ALPR")
    tab.keyboard.press("v")
    settled(tab)
    assert tab.locator("#comparison .letter").all_inner_texts() == list("SLIR")


def test_the_divider_and_scale_bar_in_a_wide_and_a_narrow_window(opened):
    tab = opened
    assert on_screen(tab, 0.3, 0.7) == [140, 153]
    stage = tab.locator("#comparison").bounding_box()
    tab.hover("#divider")
    tab.mouse.down()
    tab.mouse.move(stage["x"] + 0.2 * stage["width"], stage["y"] + 100)
    tab.mouse.up()
    assert on_screen(tab, 0.1, 0.3) == [140, 153]
    tab.keyboard.press("ArrowRight")
    assert tab.get_attribute("#divider", "aria-valuenow") == "25"
    tab.set_viewport_size({"width": 320, "height": 640})
    for zoom in (2, 4):
        tab.keyboard.press("+")
        image, bar = tab.locator("#after").bounding_box(), tab.locator("#comparison .scale")
        assert image["width"] == pytest.approx(2 * image["height"], abs=1)
        assert image["width"] == pytest.approx(
            zoom * tab.locator("#comparison").bounding_box()["width"], abs=3
        )
        bar_mm = 64 * bar.bounding_box()["width"] / image["width"]
        assert bar_mm == pytest.approx(float(bar.inner_text().removesuffix(" mm")), rel=0.01)
    assert tab.evaluate("document.documentElement.scrollWidth") <= 320


def test_the_browser_unpacks_and_aligns_a_finer_output(tab, tmp_path):
    rows, columns = np.indices((32, 32))
    fine = 20 * rows - 36 * columns
    coarse = Scan.from_array(fine.reshape(16, 2, 16, 2).mean((1, 3)), (1, 2, 2), (0.5, 0.5, 0))
    report(tmp_path / "report.html", coarse, output=Scan.from_array(fine, (1, 1, 1)))
    tab.goto((tmp_path / "report.html").as_uri())
    settled(tab)
    after, difference = np.reshape(
        tab.evaluate("[[...shown.after.values], [...shown.difference.values]]"), (2, 32, 32)
    )
    assert np.array_equal(after, fine)
    assert not difference[1:-1, 1:-1].any()
