import json

import numpy as np
import pytest

import tomolens as tl
from tests.batch.odd_jobs import Detect
from tests.detections import SpotJob, bright_spots, spotted_hu
from tests.dicom_factory import write_series
from tests.report.pages import RAMP_HU_PER_MM, Screen, ramp
from tomolens.core.change import Alignment
from tomolens.core.findings import FollowUp
from tomolens.core.geometry import Geometry
from tomolens.service.batch.runner import run_batch
from tomolens.tasks.detection.follow_up import follow_again

HEIGHTS_MM = np.r_[0:10, 20:30] * 2.0
GRIDS = {
    "sagittal first, mirrored": Geometry.from_affine(
        (20, 24, 28), [[-2, 0, 0, 9], [0, 0, -1.5, 4], [0, 1.8, 0, -7], [0, 0, 0, 1]], space="LPS"
    ),
    "tilted": Geometry((40, 40), [0, 0.96, 0.28], [1, 0, 0], np.outer(np.arange(24) * 2, [0, 0, 1])),
}
SCREEN_AXES = (("Axial", 0, 1), ("Coronal", 0, -2), ("Sagittal", 1, -2))


def open_viewer(tab, server):
    tab.goto(server.address)
    return Screen(tab)


@pytest.mark.parametrize("name", GRIDS)
def test_three_linked_planes_hang_the_radiological_way_with_true_values(tab, serve, tmp_path, name):
    screen = open_viewer(tab, serve(tl.write(ramp(GRIDS[name]), tmp_path / "scan.nrrd")))
    for pane, (plane, right, down) in enumerate(SCREEN_AXES):
        assert plane in screen.legend(pane)
        readings = [screen.point(x, y, pane) for x, y in ((0.45, 0.4), (0.6, 0.4), (0.45, 0.6))]
        for (hu,), position_mm in readings:
            assert hu == pytest.approx(position_mm @ RAMP_HU_PER_MM, abs=23)
        across_mm, down_mm = (position_mm - readings[0][1] for _, position_mm in readings[1:])
        assert across_mm[right] == pytest.approx(np.linalg.norm(across_mm), rel=0.02)
        assert down_mm[abs(down)] * np.sign(down) > 0.95 * np.linalg.norm(down_mm)
        # What is drawn is what is read out, in the soft-tissue window.
        assert screen.grey(0.45, 0.4, pane) == pytest.approx(
            np.clip((readings[0][0][0] + 160) * 0.6375, 0, 255), abs=15
        )
    clicked_mm = screen.point(0.6, 0.35, 1)[1]
    tab.mouse.click(*screen.pixel(0.6, 0.35, 1))
    tab.mouse.move(0, 0)
    assert screen.reading()[1] == pytest.approx(clicked_mm, abs=1.1)


def test_a_hole_is_black_and_a_slab_shows_and_leads_to_its_maximum(tab, serve, tmp_path):
    hu = np.full((20, 40, 40), 100)
    hu[12, 8:12, 28:32] = 500
    screen = open_viewer(
        tab,
        serve(
            write_series(
                tmp_path / "in", hu, spacing_mm=(2, 1, 1), positions_mm=np.outer(HEIGHTS_MM, [0, 0, 1])
            )
        ),
    )
    assert [screen.grey(0.45, y, 1) for y in (0.2, 0.45, 0.8)] == [166, 0, 166]
    spot = screen.pixel_of((29.5, 9.5, 40))
    tab.mouse.move(*spot)
    assert "Slice 11" in screen.legend() and screen.reading()[0] == [100]
    screen.press("m")
    assert screen.reading()[0] == [100]
    screen.press("m")
    assert "Axial, 10 mm MIP" in screen.legend() and screen.reading()[0] == [500]
    tab.mouse.click(*spot)
    assert "Slice 13" in screen.legend()
    screen.drag(spot, (spot[0] + 200, spot[1] + 100), "right")
    assert "L 140  W 800" in screen.legend()


def test_named_labels_are_outlined_and_named_at_the_pointer(tab, serve, found, tmp_path):
    scan, folder = tl.read(found[0]), tmp_path / "parts"
    labels = np.zeros(scan.hu.shape, np.uint8)
    labels[:, 4:10, 4:10] = 7
    tl.write(tl.Mask(labels, scan.geometry), folder / "mask.nii.gz")
    (folder / "labels.json").write_text('{"7": "rib_left"}', encoding="utf-8")
    screen = open_viewer(tab, serve(found[0], folder))
    tab.wait_for_selector("text=Outlines")
    tab.mouse.move(*screen.pixel_of((6, 6, 8)))
    assert screen.readout().endswith("rib left")


def test_the_slice_follows_the_strength_slider_and_saving_shows_the_result(tab, serve, tmp_path):
    scan = tl.Scan.from_array(np.random.default_rng(0).normal(40, 40, (3, 48, 48)).round(), (2, 1, 1))
    screen = open_viewer(tab, serve(tl.write(scan, tmp_path / "scan.nii")))
    tab.click("#tasks >> text=Denoising")
    for strength in (0, 1, 0.5):
        tab.fill("[aria-label=Strength]", str(strength))
        screen.settle()
        tab.mouse.move(*screen.pixel_of((10, 12, 2)))
        expected = [scan.hu[1, 12, 10], round(tl.denoise(scan, strength=strength).hu[1, 12, 10])]
        assert screen.reading()[0] == expected
    tab.click("#task >> text=Save")
    tab.wait_for_selector("canvas[aria-label*='Denoising, strength 0.5']")
    tab.mouse.move(*screen.pixel_of((10, 12, 2)))
    assert screen.reading()[0] == expected and str(tmp_path / "out") in tab.inner_text("#message")


def test_a_review_by_keyboard_is_saved_at_once_survives_a_restart_and_exports(tab, serve, found, tmp_path):
    screen = open_viewer(tab, serve(*found))
    tab.wait_for_selector("#totals:has-text('2 findings, 144 mm³')")
    screen.press("r", "]", "t", "n")
    tab.keyboard.type("grew")
    screen.press("Enter", "a", "y", "ArrowRight", "a", "u")
    grown_mm3 = int(tab.inner_text("#totals b").split()[2])
    assert grown_mm3 > 120 and tab.inner_text("#name") == "Nodule 4"

    screen.press("0", "ArrowDown", "ArrowDown", "ArrowDown", "ArrowDown", "k")
    tab.mouse.click(*screen.pixel_of((16, 12, 4)))
    tab.wait_for_selector("#saved:has-text('Nothing was added. Nothing stands out there.')")
    screen.press("k")
    screen.drag(screen.pixel_of((20, 17, 4)), screen.pixel_of((24, 17, 4)))
    tab.wait_for_selector(f"#totals:has-text('2 findings, {grown_mm3 + 36} mm³')")
    screen.settle()
    decisions = {
        one["label"]: one for one in json.loads((found[1] / "review.json").read_bytes())["decisions"]
    }
    assert sorted(decisions) == [1, 3, 5] and decisions[5]["added"]["diameter_mm"] == pytest.approx(
        4, abs=0.2
    )

    open_viewer(tab, serve(*found))
    tab.wait_for_selector(f"#totals:has-text('2 findings, {grown_mm3 + 36} mm³')")
    tab.click("#review >> text=Export")
    tab.wait_for_selector("#message:has-text('Saved in')")
    (path,) = (tmp_path / "out").glob("*/result-reviewed-1/findings.json")
    exported = [
        (one["label"], one["note"], one["edits"]) for one in json.loads(path.read_bytes())["findings"]
    ]
    assert exported == [(3, "grew", ["outline", "type"]), (5, "", ["added"])]
    assert (path.parent / "dicom" / "seg.dcm").is_file()


def test_a_decision_that_cannot_be_saved_is_taken_back_and_said(tab, serve, found):
    screen = open_viewer(tab, serve(*found))
    tab.wait_for_selector("#card")
    (found[1] / "review.json").mkdir()
    screen.press("r")
    assert tab.inner_text("#saved").startswith("Not saved.") and "2 findings" in tab.inner_text("#totals")


def test_a_batch_is_a_worklist_that_shows_what_is_reviewed(tab, serve, found, tmp_path):
    for name in "abc":
        write_series(tmp_path / "in" / name, spotted_hu())
    cut = tmp_path / "in" / "c" / "001.dcm"
    cut.write_bytes(cut.read_bytes()[:-100])
    run_batch(Detect(), tmp_path / "in", tmp_path / "batch", workers=1)
    screen = open_viewer(tab, serve(tmp_path / "batch"))
    assert tab.inner_text("h2") == "0 of 2 scans finished" and "truncated" in tab.inner_text("tbody")
    tab.click("tbody a")
    tab.wait_for_selector("#card")
    screen.press("r")
    tab.click("text=Finished")
    screen.settle()
    tab.click("text=Next to review")
    tab.wait_for_selector("#totals:has-text('2 to review')")
    screen.press("a")
    tab.click("text=Worklist")
    tab.wait_for_selector("h2:has-text('1 of 2 scans finished')")
    assert tab.locator("td[data-heading=Findings]").all_inner_texts() == ["1", "2", ""]
    assert tab.locator("td[data-heading=Review]").all_inner_texts() == ["Finished", "1 of 2 decided", ""]


@pytest.mark.parametrize("page", ["viewer", "report"])
def test_two_visits_stay_side_by_side_at_the_same_place(tab, serve, found, tmp_path, page):
    later, shift_mm = tl.read(found[0]), np.array([30.0, -20.0, 100.0])
    earlier = tl.read(
        tl.write(tl.Scan.from_array(later.hu + 7, (2, 1, 1), shift_mm), tmp_path / "earlier.nii")
    )
    coarse = Geometry.axial((2, 2, 2), (40, 40, 40))
    alignment = Alignment(coarse, np.broadcast_to(shift_mm[:, None, None, None], (3, 2, 2, 2)))
    followed = follow_again(
        SpotJob(), bright_spots(later), FollowUp(bright_spots(earlier), 365, alignment, ())
    )
    out = tl.write(followed, tmp_path / "followed")
    tab.goto(
        serve(found[0], out, prior=tmp_path / "earlier.nii").address
        if page == "viewer"
        else (out / "report.html").as_uri()
    )
    tab.wait_for_selector("canvas[aria-label*='365 days earlier']")
    screen = Screen(tab)
    for keys in ((), ("ArrowUp", "+", "v")):
        screen.press(*keys)
        ((now,), here_mm), ((then,), there_mm) = (screen.point(0.501, 0.501, pane) for pane in (0, 1))
        assert there_mm - here_mm == pytest.approx(shift_mm, abs=0.5) and then == now + 7
