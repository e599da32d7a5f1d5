import json
import math

import numpy as np
import pytest
from scipy import ndimage

from tests.phantoms import f50_per_mm
from tomolens.core.errors import TomolensError
from tomolens.core.scan import Scan
from tomolens.report.tables import as_json
from tomolens.simulate.phantom import disc
from tomolens.studies.quality.phantom import Phantom
from tomolens.studies.quality.study import measure_quality


def measure(change, **settings):
    settings = {"doses": [0.25], "images": 4} | settings
    return measure_quality(lambda scan: scan.with_hu(change(scan.hu)), "test", **settings)


def body(slices):
    hu = 1060 * disc((160, 160), (80, 80), 150, 1.0) - 1000
    return Scan.from_array(hu + np.random.default_rng(0).normal(0, 15, (slices, 160, 160)), (3, 1, 1))


def test_a_blur_costs_resolution_and_contrast_but_not_detectability():
    quality = measure(lambda hu: ndimage.gaussian_filter(hu, 1, axes=(1, 2)) + 3, doses=[0.25, 1], images=8)
    before, after = quality.phantom[0.25]
    assert quality.phantom[1].unprocessed.spectrum.level_hu < before.spectrum.level_hu / 2
    assert after.spectrum.mean_frequency_per_mm < before.spectrum.mean_frequency_per_mm
    for contrast_hu, transfer in after.transfer.items():
        assert before.transfer[contrast_hu].f50_per_mm == pytest.approx(f50_per_mm(0.5), rel=0.01)
        assert transfer.f50_per_mm == pytest.approx(f50_per_mm(0.5, 0.7), rel=0.01)
    assert after.error_hu == pytest.approx({hu: e + 3 for hu, e in before.error_hu.items()}, abs=0.3)
    kept = list(after.lesions.kept.values())
    assert kept == sorted(kept)
    assert 0.5 < kept[0] < kept[-1] < 1
    assert after.lesions.trial.auc_change(before.lesions.trial).value == pytest.approx(0, abs=0.01)


def test_the_dose_answer_is_a_half_for_a_process_that_halves_the_variance():
    plain = Phantom(4)._plain

    def halve(hu):
        # It knows the noise, which no denoiser does, by having been given each image without lesions first.
        key = np.round(hu[0, :8, :8]).tobytes()
        noise = known.setdefault(key, hu - plain)[: len(hu)]
        return hu - noise * (1 - 0.5**0.5)

    known = {}
    quality = measure(halve, doses=[1, 0.5, 0.25], images=8)
    # Electronic noise makes the variance rise a little faster than the dose falls.
    assert [one.share.value for one in quality.dose_answer.equal_doses] == pytest.approx([0.54] * 2, abs=0.02)
    assert "the dose can come down to 5" in quality.conclusion()[0]
    assert measure(lambda hu: hu, doses=[1, 0.5]).conclusion()[0].startswith("No dose is saved")


def test_a_process_that_erases_faint_things_is_caught():
    def flatten(hu):
        return np.where(np.abs(ndimage.gaussian_filter(hu, 3, axes=(1, 2)) - 55) < 45, 50, hu)

    quality = measure(flatten, scan=body(4))
    for by_dose in quality.lesions.values():
        before, after = by_dose[0.25]
        assert after.trial.auc_change(before.trial).high < -0.1
        assert after.kept[5] == pytest.approx(0, abs=0.05)
    scores = {score.name: score.value for score in quality.scores()}
    assert scores["Detectability, anatomy"] == pytest.approx(0.5, abs=0.03)
    assert scores["TTF 50% at 900 HU"] > 0.3
    assert "TTF 50% at 25 HU" not in scores
    assert all(json.loads(as_json(table))["rows"] for table in (*quality.overview(), *quality.details()))


def test_invented_spots_are_counted():
    spots = sum(disc((256, 256), (128, column), 6, 0.7) for column in (70, 128, 190))
    before, after = measure(lambda hu: hu + 40 * spots, doses=[1]).lesions["phantom"][1]
    assert before.false_spots == 0
    assert after.false_spots == pytest.approx(3 / (math.pi * 7.3**2) * 100, rel=0.01)


def test_an_upscaler_is_measured_on_its_own_grid():
    def spline(scan):
        fine = [ndimage.zoom(hu, 2, order=3, mode="reflect", grid_mode=True) for hu in scan.hu]
        return Scan.from_array(fine, (3, 0.35, 0.35))

    before, after = measure_quality(spline, "spline", doses=[1], images=4).phantom[1]
    assert after.spectrum.frequency_per_mm[-1] == pytest.approx(2 * before.spectrum.frequency_per_mm[-1])
    assert after.spectrum.level_hu == pytest.approx(before.spectrum.level_hu, rel=0.05)
    assert after.transfer[900].f50_per_mm == pytest.approx(f50_per_mm(0.5), rel=0.03)


@pytest.mark.parametrize(
    ("settings", "cause"),
    [({"doses": [25]}, "fraction"), ({"images": 2}, "number of images"), ({"scan": body(1)}, "4 slices")],
)
def test_refusals_name_the_cause(settings, cause):
    with pytest.raises(TomolensError, match=cause):
        measure(lambda hu: hu, **settings)
