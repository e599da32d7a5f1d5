import subprocess
import sys
from collections import Counter
from dataclasses import replace
from itertools import permutations, product

import numpy as np
import pytest

from tests.report.pages import RAMP_HU_PER_MM, positions_of, ramp, report, unpacked
from tomolens.core.geometry import Geometry
from tomolens.core.scan import Scan
from tomolens.report.before_after import BeforeAfter


@pytest.fixture
def path(tmp_path):
    return tmp_path / "report.html"


def test_slices_pass_unchanged_and_are_computed_once(path, monkeypatch):
    monkeypatch.setenv("TOMOLENS_THREADS", "4")
    scan, reads, changes = ramp(Geometry.axial((60, 40, 40), (1, 1, 1)), (0, 0, 1)), Counter(), []
    lazy = replace(scan, voxels=lambda index: reads.update([index]) or scan.slice(index), source="headers")
    view = BeforeAfter()
    before = view.watch_input(lazy)
    after = view.watch_output(
        replace(before, voxels=lambda at: changes.append(at) or before.slice(at) + 0.25)
    )
    assert not reads
    assert np.array_equal(list(after.slices()), scan.hu + 0.25)
    view.write(path, "Test")
    assert after.source == "headers"
    assert reads == Counter(changes) == Counter(range(60))
    assert "15 of the input&#39;s 60 slices" in path.read_text(encoding="utf-8")


def test_any_values_come_back_to_the_whole_hu(path):
    hu = np.random.default_rng(0).uniform(-32000, 32000, (1, 9, 7))
    scan = Scan.from_array(hu, (1, 1, 1))
    before, after = report(path, scan, np.negative)[0][0]
    assert np.array_equal(unpacked(before), np.rint(scan.hu[0]))
    assert np.array_equal(unpacked(after), -np.rint(scan.hu[0]))


@pytest.mark.parametrize("order", list(permutations(range(3))))
def test_every_pixel_keeps_its_place_in_the_patient_for_any_axis_order(path, order):
    for signs in product((1, -1), repeat=3):
        affine = np.eye(4)
        affine[:3, :3] = np.eye(3)[:, order] * signs * np.array([3, 1, 2])
        views = report(path, ramp(Geometry.from_affine((16, 6, 5), affine, space="LPS")))
        assert len(views) == 3
        for picture in (picture for view in views for picture in view[0]):
            assert np.array_equal(unpacked(picture), np.rint(positions_of(picture) @ RAMP_HU_PER_MM))


def test_a_finer_output_is_matched_by_position(path):
    coarse = Geometry.axial((6, 10, 10), (6, 2, 2), (0.5, 0.5, 2))
    fine = Geometry.axial((18, 20, 20), (2, 1, 1))
    views = report(path, ramp(coarse), output=ramp(fine))
    assert len(views[0]) == 6
    for before, after in views[0]:
        assert unpacked(before).mean() == unpacked(after).mean()
    for view in views[1:]:
        before, after = map(unpacked, view[1])
        assert np.abs(before - after)[1:-1, 1:-1].max() <= 1


def test_tilt_is_not_drawn_sheared_and_a_hole_is_not_filled(path):
    heights = np.r_[0:10, 15:25] * 2.0
    tilted = Geometry((40, 8), [0, 0.8, 0.6], [1, 0, 0], np.outer(heights, [0, 0, 1]))
    views = report(path, ramp(tilted, (0, 8, 6)))
    # The values rise only along the tilted columns, so each column of the picture holds one value.
    values = unpacked(views[2][0][1])
    middle = values[:, values.shape[1] // 2]
    assert (middle == -1000).sum() == 5
    assert np.ptp(middle[middle > -1000]) <= 1


def test_thicker_slices_that_meet_leave_no_black_bands(path):
    heights, thicknesses = np.r_[np.arange(12) * 4, 49.5 + np.arange(6) * 7], np.r_[[4] * 12, [7] * 6]
    head = Geometry(
        (8, 8), [0, 1, 0], [1, 0, 0], np.outer(heights, [0, 0, 1]), 4, mixed_thickness_mm=thicknesses
    )
    assert unpacked(report(path, ramp(head))[1][0][1]).min() >= 0


def test_a_large_noisy_study_is_shrunk_and_thinned_to_fit(path):
    noise = np.random.default_rng(0).uniform(-30000, 30000, (1024, 2048)).astype(np.float32)
    views = report(path, Scan(Geometry.axial((12, 1024, 2048), (1, 1, 1)), lambda index: noise))
    assert 10_000_000 < path.stat().st_size < 15_000_000
    picture = views[0][0][0]
    assert (picture["size"][1], picture["steps_mm"][1], picture["origin_mm"][:2]) == (
        1024,
        [2, 0, 0],
        [0.5, 0],
    )
    text = path.read_text(encoding="utf-8")
    assert "shrunk" in text
    assert f"shows {len(views[0])} of" in text


def test_the_page_states_noise_shift_and_notes(path):
    hu = np.random.default_rng(0).normal(50, 20, (1, 256, 256))
    scan = replace(Scan.from_array(hu, (1, 1, 1)), notes=("A slice is missing.",))
    report(path, scan, lambda hu: (hu - 50) / 2 + 53, notes=["A slice is missing.", "<b>Skipped</b>"])
    text = path.read_text(encoding="utf-8")
    for expected in ("<dd>-50 ", "<dd>+3.0 ", "A change.", "&lt;b&gt;Skipped", "Research software"):
        assert expected in text
    assert text.count("A slice is missing.") == 1


def test_reports_import_nothing_slow():
    code = "import sys, tomolens.report.before_after, tomolens.report.results; print(*sys.modules)"
    loaded = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, check=True).stdout
    assert not {"scipy", "matplotlib", "pydantic", "PIL"} & set(loaded.split())
