import numpy as np
import pytest
from scipy import ndimage, special

from tomolens.core.errors import TomolensError
from tomolens.core.scan import Scan
from tomolens.simulate.phantom import disc
from tomolens.studies.quality.lesions import contrast_kept, room_for

PIXEL_MM = 0.5


def chest():
    """A body with a lung in it, in surroundings as dense as lung."""
    hu = -850 + 900 * (disc((220, 220), (110, 110), 90, PIXEL_MM) - disc((220, 220), (110, 80), 36, PIXEL_MM))
    noise = np.random.default_rng(0).normal(0, 20, hu.shape)
    return Scan.from_array(hu + noise, (3, PIXEL_MM, PIXEL_MM))


@pytest.mark.parametrize("diameter_mm", [4, 10])
def test_a_gaussian_filter_keeps_what_the_closed_form_says(diameter_mm):
    def blur(scan):
        return scan.with_hu(ndimage.gaussian_filter(scan.hu, 15, axes=(1, 2)))

    # The closed form is for a continuous disc, hence the fine pixels.
    tissue = Scan.from_array(np.full((260, 260), 50), (3, 0.1, 0.1))
    x = (diameter_mm / 2 / 1.5) ** 2
    expected = 1 - special.i0e(x) - special.i1e(x)
    assert contrast_kept(blur, tissue, diameter_mm, -30) == pytest.approx(expected, abs=0.01)


def test_a_process_that_harms_only_lung_is_caught_only_there():
    def flatten_lung(scan):
        return scan.with_hu(np.maximum(scan.hu, -500))

    assert contrast_kept(flatten_lung, chest(), 5, 100, "lung") == 0
    assert contrast_kept(flatten_lung, chest(), 5, 100, "soft") == pytest.approx(1)


def test_an_upscaler_is_measured_over_the_same_extent():
    def repeat(scan):
        return Scan.from_array(scan.hu.repeat(2, 1).repeat(2, 2), (3, PIXEL_MM / 2, PIXEL_MM / 2))

    assert contrast_kept(repeat, chest(), 3, 50) == pytest.approx(1, abs=1e-4)


def test_lung_sites_lie_within_the_body():
    room = room_for(4, chest().hu[0], PIXEL_MM, "lung")
    assert room.any()
    assert np.hypot(*(np.argwhere(room) - (110, 80)).T).max() * PIXEL_MM < 18 - 2


def test_refusals_name_the_cause():
    with pytest.raises(TomolensError, match="no soft tissue"):
        contrast_kept(lambda scan: scan, Scan.from_array(np.full((64, 64), -1000), (1, 1, 1)), 5, 20)
    with pytest.raises(TomolensError, match="square pixels"):
        contrast_kept(lambda scan: scan, Scan.from_array(np.zeros((64, 64)), (1, 1, 3)), 5, 20)
    with pytest.raises(TomolensError, match="whole number"):
        contrast_kept(lambda scan: Scan.from_array(scan.hu[:, 1:], (1, 1, 1)), chest(), 5, 20)
