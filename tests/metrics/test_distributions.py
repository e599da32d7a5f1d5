import numpy as np
import pytest
from scipy import linalg, ndimage

from tomolens.metrics.distributions import (
    frechet_distance,
    inception_score,
    pyramid_distance,
    sliced_wasserstein,
)


def test_the_inception_score_counts_confident_classes():
    assert inception_score(np.eye(5)) == pytest.approx(5)
    assert inception_score(np.full((4, 5), 0.2)) == pytest.approx(1)


def test_the_frechet_distance_equals_the_textbook_formula():
    rng = np.random.default_rng(0)
    a, b = rng.normal(size=(60, 6)), rng.normal(1, 1, (80, 6)) @ rng.normal(size=(6, 6))
    first, second = np.cov(a.T), np.cov(b.T)
    expected = np.sum((a.mean(0) - b.mean(0)) ** 2) + np.trace(
        first + second - 2 * linalg.sqrtm(first @ second)
    )
    assert frechet_distance(a, b) == pytest.approx(expected.real)


def test_the_sliced_distance_of_a_shift_in_three_dimensions_is_half_its_length():
    points = np.random.default_rng(0).normal(size=(50, 3))
    assert sliced_wasserstein(points, points + np.array([0, 4, 0])) == pytest.approx(2, rel=0.1)


def test_the_pyramid_distance_grows_with_blur():
    images = np.random.default_rng(0).normal(size=(2, 64, 64))
    distances = [pyramid_distance(images, ndimage.gaussian_filter(images, (0, s, s))) for s in (0, 0.6, 2)]
    assert distances[0] == 0 < distances[1] < distances[2]
