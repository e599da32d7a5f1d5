import numpy as np
import pytest

import tomolens as tl
from tomolens.core.arrays import block_means
from tomolens.datasets.cohort import open_cohort
from tomolens.simulate.estimate import estimate_noise
from tomolens.simulate.noise import NoiseModel, added_variance, gaussian_kernel, projection_noise
from tomolens.simulate.phantom import disc

SIZE, PIXEL_MM = 256, 1.2


def water(width_mm=240, height_mm=240):
    y, x = (np.indices((SIZE, SIZE)) - SIZE / 2) * PIXEL_MM
    return np.where(np.hypot(x / width_mm, y / height_mm) < 0.5, 0, -1000).astype(np.float32)


def draws(hu, model, count=3):
    rng = np.random.default_rng(0)
    return np.stack([projection_noise(hu, PIXEL_MM, model, rng) for _ in range(count)])


def neighbour_correlation(noise, axis):
    return np.mean(noise * np.roll(noise, 1, axis)) / noise.var()


@pytest.mark.parametrize(("size_mm", "along", "across"), [((290, 140), 2, 1), ((140, 290), 1, 2)])
def test_streaks_run_along_the_widest_path(size_mm, along, across):
    centre = draws(water(*size_mm), NoiseModel(20))[:, 96:160, 96:160]
    assert neighbour_correlation(centre, along) > neighbour_correlation(centre, across) + 0.15


def test_noise_gathers_where_the_body_is():
    hu = disc((SIZE, SIZE), (80, 170), 150, PIXEL_MM) * 2000 - 1000
    variance = block_means(np.square(draws(hu, NoiseModel(20))).mean(axis=0), 16)
    assert np.hypot(*(np.unravel_index(variance.argmax(), variance.shape) - np.array([80, 170]) / 16)) < 3


@pytest.mark.parametrize(("level_hu", "sigma"), [(8, 0.7), (40, 0.0)])
def test_a_scans_own_noise_is_measured(level_hu, sigma):
    model = NoiseModel(level_hu, gaussian_kernel(sigma))
    found = estimate_noise(tl.Scan.from_array(water() + draws(water(), model), (3, PIXEL_MM, PIXEL_MM)))
    assert found.level_hu == pytest.approx(level_hu, rel=0.1)
    np.testing.assert_allclose(found.kernel[:14], model.kernel[:14], atol=0.15)


@pytest.mark.parametrize("dose", [1, 0.5, 0.1])
def test_added_noise_follows_the_dose_and_spares_padding(dose):
    hu = water() + draws(water(), NoiseModel(10))
    hu[:, :8] = -2048
    scan = tl.Scan.from_array(hu, (3, PIXEL_MM, PIXEL_MM))
    added = tl.simulate_dose(scan, dose).hu - scan.hu
    assert added[:, water() == 0].std() == pytest.approx(10 * added_variance(dose) ** 0.5, rel=0.12)
    assert not added[:, :8].any()


def test_seeds_and_a_noise_free_scan():
    scan = tl.Scan.from_array(water(), (3, PIXEL_MM, PIXEL_MM))
    first, again, other = (tl.simulate_dose(scan, seed=seed) for seed in (0, 0, 1))
    assert np.array_equal(first.hu, again.hu) and not np.array_equal(first.hu, other.hu)
    assert "could not be measured" in first.notes[0]


@pytest.mark.parametrize("dose", [0, 25, float("nan")])
def test_a_dose_out_of_range_is_refused(dose):
    with pytest.raises(tl.TomolensError, match="fraction"):
        tl.simulate_dose(tl.Scan.from_array(water(), (3, 1, 1)), dose)


def test_level_and_texture_match_real_pairs(shared):
    for series in open_cohort(shared / "low-dose" / "train"):
        full = series.full.load()
        body = full.hu > -300
        real, made = ((scan.hu - full.hu) * body for scan in (series.low, tl.simulate_dose(full)))
        assert made.std() == pytest.approx(real.std(), rel=0.15)
        assert neighbour_correlation(made, 1) == pytest.approx(neighbour_correlation(real, 1), abs=0.12)
