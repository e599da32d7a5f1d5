import numpy as np
import pytest
from PIL import Image

from tests.dicom_factory import ct_slices, save
from tests.report.pages import RAMP_HU_PER_MM, Screen, printed, ramp, report
from tomolens.core.geometry import Geometry
from tomolens.core.scan import Scan
from tomolens.io.reading import read
from tomolens.io.scan_code import scan_code


def open_report(tab, path, scan, *change, **details):
    report(path / "report.html", scan, *change, **details)
    tab.goto((path / "report.html").as_uri())
    return Screen(tab)


@pytest.fixture
def layered(tab, tmp_path):
    """Slice k holds 10 k - 20 HU, and the processing adds 20. The field is 64 mm wide and 32 mm high."""
    scan = Scan.from_array(np.arange(-2, 14)[:, None, None] * np.full((32, 32), 10), (2, 1, 2))
    return open_report(tab, tmp_path, scan, lambda hu: hu + 20, title="A </title> & <b>B</b>")


@pytest.fixture
def sloped(tab, tmp_path):
    return open_report(tab, tmp_path, ramp(Geometry.axial((3, 64, 64), (2, 1, 1))))


def test_keys_wheel_and_slider_move_through_slices_windows_and_planes(layered, tab):
    assert tab.inner_text("h1") == "A </title> & <b>B</b>"
    assert {"Slice 9", "z 16.0 mm", "Before", "After: changed", *"ALPR"} <= set(layered.legend())
    assert [layered.grey(x) for x in (0.3, 0.7)] == [140, 153]
    layered.press("l")
    assert layered.grey() == 240
    tab.fill("[aria-label=Level]", "60")
    tab.fill("[aria-label=Width]", "10")
    assert [layered.grey(x) for x in (0.3, 0.7)] == [128, 255]
    layered.press("Enter", "ArrowDown")
    assert "Slice 6" in layered.legend()
    assert layered.point(0.3, 0.4)[0] == [30, 50]
    tab.mouse.wheel(0, 100)
    tab.wait_for_selector("canvas[aria-label*='Slice 4;']")
    tab.press("[aria-label='Axial slice']", "Home")
    assert "Slice 15" in layered.legend()
    layered.press("v")
    assert {"Coronal", *"SLIR"} <= set(layered.legend())


def test_each_way_of_comparing_names_what_it_shows(layered, tab):
    def shown(pane=0):
        names = [text for text in layered.legend(pane) if text.startswith(("Before", "After"))]
        return names, layered.grey(0.4, 0.4, pane)

    layered.drag(layered.pixel(0.5, 0.8), layered.pixel(0.2, 0.8))
    assert [layered.grey(x) for x in (0.1, 0.3)] == [140, 153]
    layered.drag(layered.pixel(0.2, 0.8), layered.pixel(1, 0.8))
    assert shown() == (["Before"], 140)
    layered.press(*["ArrowLeft"] * 20)
    assert shown() == (["After: changed"], 153)
    layered.press("c")
    assert [shown(0), shown(1)] == [(["Before"], 140), (["After: changed"], 153)]
    layered.press("f")
    assert shown() == (["Before"], 140)
    layered.press("f")
    assert shown() == (["After: changed"], 153)
    tab.click("text=Difference")
    assert shown() == (["After: changed \N{MINUS SIGN} Before"], 179)


def test_the_readout_follows_the_image_when_keys_move_it_under_the_pointer(sloped):
    def is_true():
        values, position_mm = sloped.reading()
        return abs(values[0] - position_mm @ RAMP_HU_PER_MM) <= 5.5

    _, first_mm = sloped.point(0.3, 0.4)
    sloped.press("+", "+")
    assert sloped.reading()[1] == pytest.approx(first_mm, abs=0.11) and is_true()
    sloped.press("Shift+ArrowRight", "Shift+ArrowRight", "Shift+ArrowDown")
    assert (sloped.reading()[1] - first_mm)[:2].min() > 1 and is_true()
    sloped.press("Control+ArrowRight", "Control+ArrowUp")
    assert sloped.reading()[1].tolist() == [33, 31, 2] and is_true()


def test_fingers_swipe_pinch_and_tap_and_leave_the_divider_alone(sloped):
    x, y = sloped.pixel(0.5, 0.4)
    sloped.touch([(x, y), (x + 30, y - 8), (x + 60, y - 20)])
    assert "Slice 1" in sloped.legend()
    sloped.touch([(x - 100, y)])
    values, near_mm = sloped.reading()
    assert values[0] == pytest.approx(near_mm @ RAMP_HU_PER_MM, abs=5.5)
    sloped.touch([(x - 40, y), (x - 60, y), (x - 80, y)], [(x + 40, y), (x + 60, y), (x + 80, y)])
    sloped.touch([(x - 100, y)])
    assert 31.5 - sloped.reading()[1][0] == pytest.approx((31.5 - near_mm[0]) / 2, abs=0.3)
    line = sloped.coloured([0x58, 0xC4, 0xDD])
    assert np.median(line[:, 0]) == pytest.approx(sloped.canvas().bounding_box()["width"] / 2, abs=2)


def test_a_circle_and_a_ruler_measure_both_images(tab, tmp_path):
    scan = Scan.from_array(np.random.default_rng(0).normal(40, 30, (1, 64, 64)).round(), (1, 0.5, 1))
    screen = open_report(tab, tmp_path, scan, lambda hu: 2 * hu)
    centre, edge = (screen.pixel_of(mm) for mm in ((20, 16, 0), (28, 22, 0)))
    screen.press("d")
    screen.drag(centre, edge)
    assert float(screen.readout().split("·")[-1].removesuffix("mm")) == pytest.approx(10, abs=0.15)
    screen.press("e")
    screen.drag(centre, edge)
    rows, columns = np.indices((64, 64))
    inside = scan.hu[0][np.hypot(rows / 2 - 16, columns - 20) <= 10]
    for text, factor in zip(screen.readout().split("·")[-1].split(", ")[1:], (1, 2), strict=True):
        mean, _, sd, _ = text.split()[-4:]
        assert [float(mean), float(sd)] == pytest.approx(
            factor * np.array([inside.mean(), inside.std()]), rel=0.01
        )


def test_the_difference_from_a_finer_output_is_taken_at_the_same_places(tab, tmp_path):
    rows, columns = np.indices((32, 32))
    fine = 20 * rows - 36 * columns
    coarse = Scan.from_array(fine.reshape(16, 2, 16, 2).mean((1, 3)), (1, 2, 2), (0.5, 0.5, 0))
    screen = open_report(tab, tmp_path, coarse, output=Scan.from_array(fine, (1, 1, 1)))
    tab.click("text=Difference")
    tab.select_option("[aria-label=Range]", "10")
    assert {screen.grey(x, y) for x in (0.37, 0.45, 0.61) for y in (0.2, 0.43, 0.7)} == {128}


def test_a_page_says_which_scan_and_image_it_is_and_prints_and_saves_whole(tab, tmp_path):
    slices = ct_slices(np.full((4, 24, 32), 100))
    for at, dataset in enumerate(slices):
        dataset.InstanceNumber = 50 - at
    scan = read(save(slices, tmp_path / "in"))
    screen = open_report(tab, tmp_path, scan, label="Case <7>", limits=["It blurs faint edges."])
    assert tab.title().startswith(f"Case <7> · scan {scan_code(scan)}")
    assert "Slice 48" in screen.legend()
    assert tab.locator(".limits").bounding_box()["y"] < screen.canvas().bounding_box()["y"]
    with tab.expect_download() as download:
        tab.click("text=Save picture")
    picture = Image.open(download.value.path()).convert("L")
    assert download.value.suggested_filename == "tomolens-axial-slice-48.png"
    assert picture.getpixel((picture.width // 3, picture.height // 3)) == 166
    box = screen.canvas().bounding_box()
    text, sizes = printed(tab, tmp_path / "page.pdf", "Letter")
    assert "It blurs faint edges." in text and "Save picture" not in text
    assert [width / height for width, height in sizes] == pytest.approx(
        [box["width"] / box["height"]], rel=0.02
    )
