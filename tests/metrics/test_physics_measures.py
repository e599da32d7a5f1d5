import math

import numpy as np
import pytest
from scipy import ndimage, special

from tomolens.metrics.observer import count_spots, hotelling_trial, laguerre_gauss
from tomolens.metrics.spectra import noise_spectrum, task_transfer


def radius(side, offset=0.0):
    return np.hypot(*(np.indices((side, side)) - side // 2 + offset))


def test_white_noise_has_a_flat_spectrum_whatever_lies_under_it():
    images = np.random.default_rng(0).normal(0, 20, (3, 100, 32, 32)) + 50 * radius(32)
    spectrum = noise_spectrum(images, 0.5)
    assert spectrum.level_hu == pytest.approx(20, rel=0.01)
    assert spectrum.power_hu2_mm2 == pytest.approx(20**2 * 0.5**2, rel=0.15)
    assert spectrum.mean_frequency_per_mm == pytest.approx(0.5, rel=0.02)


def test_smoothed_noise_has_the_gaussians_level_and_mean_frequency():
    white = np.random.default_rng(0).normal(0, 20, (100, 64, 64))
    spectrum = noise_spectrum(ndimage.gaussian_filter(white, 1.5, mode="wrap", axes=(1, 2)), 0.8)
    assert spectrum.level_hu == pytest.approx(20 / (2 * math.sqrt(math.pi) * 1.5), rel=0.02)
    assert spectrum.mean_frequency_per_mm == pytest.approx(1 / (2 * math.pi**1.5 * 1.2), rel=0.03)


@pytest.mark.parametrize(("sigma_mm", "contrast_hu"), [(0.4, 900), (1.0, -25)])
def test_a_gaussian_edge_has_a_gaussian_transfer_function(sigma_mm, contrast_hu):
    distance_mm = radius(80, 0.3) * 0.7 - 12
    transfer = task_transfer(50 + contrast_hu * special.ndtr(-distance_mm / sigma_mm), distance_mm, 8)
    expected = np.exp(-2 * (np.pi * sigma_mm * transfer.frequency_per_mm) ** 2)
    assert transfer.value == pytest.approx(expected, abs=0.02)
    assert transfer.f50_per_mm == pytest.approx(math.sqrt(math.log(2) / 2) / math.pi / sigma_mm, rel=0.02)


def test_a_blank_image_has_no_frequencies():
    assert math.isnan(task_transfer(np.zeros((40, 40)), radius(40) - 10, 8).f50_per_mm)
    assert math.isnan(noise_spectrum(np.zeros((2, 8, 8)), 1).mean_frequency_per_mm)


def trial(d_prime, images=40, sites=100):
    signal = np.exp(-0.5 * (radius(15) / 2) ** 2)
    signal *= d_prime / np.linalg.norm(signal)
    noise = np.random.default_rng(0).normal(size=(2, images, sites, 15, 15))
    channels = laguerre_gauss(radius(15), 6)
    return hotelling_trial(np.tensordot(noise[0], channels), np.tensordot(noise[1] + signal, channels))


def test_in_white_noise_the_observer_is_the_matched_filter():
    strong, weak = trial(1.5), trial(1.0)
    auc, change = strong.auc(), strong.auc_change(weak)
    assert strong.d_prime == pytest.approx(1.5, abs=0.08)
    assert auc.low < special.ndtr(1.5 / math.sqrt(2)) < auc.high < auc.low + 0.04
    assert change.value == pytest.approx(special.ndtr(1.5 / 2**0.5) - special.ndtr(1 / 2**0.5), abs=0.01)
    assert 0 < change.high - change.low < auc.high - auc.low


def test_the_observer_is_not_tested_on_what_it_learnt():
    responses = np.random.default_rng(0).normal(size=(2, 4, 50, 3))
    responses[1, :2] += 9
    responses[1, 2:] -= 9
    assert hotelling_trial(*responses).auc().value == 0


def test_a_blank_output_scores_chance():
    assert hotelling_trial(*np.zeros((2, 4, 5, 3))).auc() == (0.5, 0.5, 0.5)


def test_spots_in_noise_match_the_theory_of_gaussian_fields():
    """The expected Euler characteristic above u deviations (Adler, 1981), for both signs."""
    side, sigma, u = 700, 2.0, 2.8
    noise = np.random.default_rng(0).normal(100, 1, (side, side))
    spot = np.exp(-0.5 * (radius(15) / sigma) ** 2)
    expected = 2 * side**2 / (2 * sigma**2) * (2 * math.pi) ** -1.5 * u * math.exp(-(u**2) / 2)
    found = count_spots(noise, np.ones(noise.shape, bool), spot, u / (2 * math.sqrt(math.pi) * sigma))
    assert found == pytest.approx(expected, rel=0.15)
