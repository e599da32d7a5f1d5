import numpy as np
import pytest

from tomolens.core.scan import Scan
from tomolens.metrics.flat_regions import measure_flat_regions


def anatomy():
    """Soft tissue, with air, and stripes whose mean is also that of soft tissue."""
    hu = np.full((360, 360), 50.0)
    hu[:60] = -1000
    hu[120:] += 100 * (np.arange(360) // 6 % 2)
    return hu


def measure(before, after, pixel_mm=1.0):
    corner_mm = (pixel_mm - 1) / 2
    finer = Scan.from_array(after, (1, pixel_mm, pixel_mm), (corner_mm, corner_mm, 0))
    return measure_flat_regions(Scan.from_array(before, (1, 1, 1)), finer, [(0, 0)])


@pytest.mark.parametrize("scale", [1, 2])
def test_known_noise_and_shift_are_found_among_edges(scale):
    random = np.random.default_rng(0)
    before = random.normal(anatomy(), 20)
    after = random.normal(anatomy().repeat(scale, 0).repeat(scale, 1) + 3, 8)
    flat = measure(before, after, 1 / scale)
    assert flat.noise_before_hu == pytest.approx(20, rel=0.03)
    assert flat.noise_after_hu == pytest.approx(8, rel=0.03)
    assert flat.shift_hu == pytest.approx(3, abs=0.5)
    assert flat.regions == 5 * 30 // 2


def test_fine_lines_are_not_taken_for_noise():
    hu = np.full((360, 360), 50.0)
    hu[120:, ::3] += 150
    noisy = np.random.default_rng(0).normal(hu, 10)
    assert measure(noisy, noisy).noise_before_hu == pytest.approx(10, rel=0.03)


def test_noise_added_to_a_clean_phantom():
    flat = measure(anatomy(), np.random.default_rng(0).normal(anatomy(), 30))
    assert (flat.noise_before_hu, flat.noise_after_hu) == (0, pytest.approx(30, rel=0.03))


@pytest.mark.parametrize("hu", [np.full((64, 64), -1000), np.full((5, 5), 50)])
def test_nothing_is_reported_without_room_in_soft_tissue(hu):
    assert measure(hu, hu) is None
