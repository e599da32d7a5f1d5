import numpy as np
import pytest
from sklearn import metrics

from tomolens.metrics.classes import MEASURES, Classified

RNG = np.random.default_rng(0)
POSITIVE = RNG.random(300) < 0.2
# Rounded, so that there are ties.
LOG_ODDS = np.round(RNG.normal(2 * POSITIVE - 1), 1)
PATIENTS = RNG.integers(40, size=300)


def test_the_measures_agree_with_scikit_learn():
    called = LOG_ODDS >= 0
    expected = [
        metrics.accuracy_score(POSITIVE, called),
        metrics.roc_auc_score(POSITIVE, LOG_ODDS),
        metrics.recall_score(POSITIVE, called),
        metrics.recall_score(~POSITIVE, ~called),
        metrics.balanced_accuracy_score(POSITIVE, called),
    ]
    assert [*map(Classified(LOG_ODDS, POSITIVE, PATIENTS).value, MEASURES)] == pytest.approx(expected)


def test_more_patches_of_the_same_patients_do_not_narrow_an_interval():
    once = Classified(LOG_ODDS, POSITIVE, PATIENTS).interval("AUC")
    repeated = Classified(*(np.tile(values, 3) for values in (LOG_ODDS, POSITIVE, PATIENTS))).interval("AUC")
    assert once.low < once.value < once.high and repeated == pytest.approx(once)


def test_differences_are_paired():
    first, shifted = (Classified(LOG_ODDS + shift, POSITIVE, PATIENTS) for shift in (0, 1))
    assert shifted.difference(first, "AUC") == pytest.approx((0, 0, 0))
    assert shifted.difference(first, "Sensitivity").low > 0


def test_one_class_has_an_accuracy_and_no_auc():
    result = Classified(np.array([-1.0, 1.0]), np.array([False, False]), np.array([1, 2]))
    assert result.value("Accuracy") == 0.5 and np.isnan(result.interval("AUC")).all()
