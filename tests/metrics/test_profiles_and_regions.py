import math

import numpy as np
import pytest

from tomolens.core.errors import TomolensError
from tomolens.metrics.profiles import Line, fwhm_mm, line_across_peak, line_profile
from tomolens.metrics.regions import Roi, roi_statistics, uniform_roi

ROWS, COLUMNS = np.indices((80, 100))


def spot(sigma_mm, pixel_mm):
    return np.exp(-(((ROWS - 30) * pixel_mm[0]) ** 2 + ((COLUMNS - 60) * pixel_mm[1]) ** 2) / 2 / sigma_mm**2)


@pytest.mark.parametrize("line", [Line(30, 35, 30, 85), Line(55, 60, 5, 60), Line(10, 40, 50, 80)])
@pytest.mark.parametrize("contrast_hu", [300, -300])
def test_fwhm_of_a_gaussian_in_any_direction(line, contrast_hu):
    profile = line_profile(40 + contrast_hu * spot(2, (0.4, 0.6)), line, (0.4, 0.6))
    assert fwhm_mm(profile) == pytest.approx(2 * math.sqrt(8 * math.log(2)), rel=0.015)


def test_a_profile_follows_a_ramp_exactly():
    profile = line_profile(3.0 * ROWS + COLUMNS, Line(0, 0, 30, 40), (2, 2))
    assert profile.distance_mm[-1] == 100
    assert profile.hu == pytest.approx(1.3 * profile.distance_mm)


@pytest.mark.parametrize("hu", [ROWS * 0.0, (COLUMNS > 50) * 100.0])
def test_a_blank_or_an_edge_has_no_width(hu):
    assert math.isnan(fwhm_mm(line_profile(hu, Line(5, 30, 5, 70), (1, 1))))


def test_the_automatic_line_crosses_a_vessel_and_not_an_edge():
    hu = 200 * spot(1.5, (1, 1)) + 900 * (COLUMNS < 20) + np.random.default_rng(0).normal(0, 3, ROWS.shape)
    assert np.reshape(line_across_peak(hu), (2, 2)).mean(axis=0).tolist() == [30, 60]
    assert line_across_peak(np.zeros((40, 40))) is None


def test_roi_statistics_of_a_ramp():
    assert roi_statistics(COLUMNS, Roi(5, 10, 3)) == pytest.approx((11, math.sqrt(6 / 8)))


def test_the_automatic_roi_is_uniform_soft_tissue():
    hu = np.where(ROWS < 40, -1000, 60 + 50 * np.sin(COLUMNS / 3) * (COLUMNS < 70))
    assert roi_statistics(hu, uniform_roi(hu, (1, 1))) == pytest.approx((60, 0), abs=0.1)


def test_places_outside_the_slice_are_refused():
    for roi in (Roi(75, 0, 10), Roi(-20, 0, 10), Roi(5, 5, 1)):
        with pytest.raises(TomolensError, match="80 rows"):
            roi_statistics(ROWS, roi)
    for line in (Line(0, 0, 80, 0), Line(3, 3, 3, 3), Line(math.nan, 0, 5, 5)):
        with pytest.raises(TomolensError, match=r"rows 0\.\.79"):
            line_profile(ROWS, line, (1, 1))
