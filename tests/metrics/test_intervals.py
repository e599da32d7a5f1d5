import math

import numpy as np
import pytest

from tomolens.metrics.intervals import mean_interval, paired_difference

INF = math.inf


def test_one_patient_gets_the_normal_interval_of_its_slices():
    values = np.random.default_rng(1).normal(30, 2, 400)
    mean, half = values.mean(), 1.96 * values.std() / 20
    assert mean_interval(values, ["a"] * 400) == pytest.approx((mean, mean - half, mean + half), abs=0.02)


def test_repeating_a_patients_slices_does_not_narrow_the_interval():
    values, patients = np.random.default_rng(1).normal(30, 2, 12), list("abcdefghijkl")
    repeated = mean_interval(values.repeat(50), np.repeat(patients, 50).tolist())
    assert repeated == pytest.approx(mean_interval(values, patients))


def test_pairing_finds_a_small_steady_gain():
    values = np.random.default_rng(1).normal(30, 5, 20)
    assert paired_difference(values + 0.1, values, ["a"] * 20) == pytest.approx((0.1, 0.1, 0.1))


def test_one_slice_has_no_interval():
    assert mean_interval(np.array([3.0]), ["a"]) == pytest.approx((3, math.nan, math.nan), nan_ok=True)


@pytest.mark.parametrize(
    ("values", "baseline", "mean", "difference"),
    [
        ([INF, 30], [INF, 28], 30, 2),
        ([INF, INF], [INF, 28], INF, INF),
        ([INF, 30], [INF, INF], 30, -INF),
        ([INF, INF], [INF, INF], INF, 0),
    ],
)
def test_infinite_scores_count_only_when_there_are_no_others(values, baseline, mean, difference):
    assert mean_interval(np.array(values), "aa").value == mean
    assert paired_difference(np.array(values), np.array(baseline), ["a", "a"]).value == difference
