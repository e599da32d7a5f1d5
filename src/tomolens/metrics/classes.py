"""How well scores tell two classes apart."""

from typing import Self

import numpy as np

from tomolens.core.arrays import Array
from tomolens.metrics.intervals import Interval, bootstrap

MEASURES = ("Accuracy", "AUC", "Sensitivity", "Specificity", "Balanced accuracy")


class Classified:
    """Samples whose `log_odds` call them positive from 0 upwards. Every measure is a share of 1."""

    def __init__(self, log_odds: Array, positive: Array, patients: Array) -> None:
        self.log_odds, self.positive = np.asarray(log_odds), np.asarray(positive, bool)
        self._codes, self._patient = np.unique(patients, return_inverse=True)

    @property
    def patients(self) -> int:
        return len(self._codes)

    def value(self, measure: str) -> float:
        return float(self._measured(measure, np.ones((1, self.patients)))[0])

    def interval(self, measure: str) -> Interval:
        """Whole patients are resampled. A draw that lacks a class counts as the estimate itself."""
        value = self.value(measure)
        return bootstrap(
            lambda counts: np.nan_to_num(self._measured(measure, counts), nan=value), self.patients
        )

    def difference(self, other: Self, measure: str) -> Interval:
        """Less `other`, which judged the same samples, with both resampled alike."""
        value = self.value(measure) - other.value(measure)

        def statistic(counts: Array) -> Array:
            return np.nan_to_num(
                self._measured(measure, counts) - other._measured(measure, counts), nan=value
            )

        return bootstrap(statistic, self.patients)

    def _measured(self, measure: str, counts: Array) -> Array:
        """(draws,) from (draws, patients) counts. NaN where a class that the measure needs is absent."""
        weights, right = counts[:, self._patient], (self.log_odds >= 0) == self.positive
        yes, no = weights[:, self.positive], weights[:, ~self.positive]
        with np.errstate(invalid="ignore"):
            if measure == "AUC":
                return (yes * self._negatives_below(no)).sum(1) / (yes.sum(1) * no.sum(1))
            sensitivity = yes @ right[self.positive] / yes.sum(1)
            specificity = no @ right[~self.positive] / no.sum(1)
        return {
            "Accuracy": weights @ right / weights.sum(1),
            "Sensitivity": sensitivity,
            "Specificity": specificity,
            "Balanced accuracy": (sensitivity + specificity) / 2,
        }[measure]

    def _negatives_below(self, weights: Array) -> Array:
        """(draws, positives): the weight of the negatives that each positive outscores; a tie counts half."""
        negatives, positives = self.log_odds[~self.positive], self.log_odds[self.positive]
        order = np.argsort(negatives)
        totals = np.pad(weights[:, order].cumsum(1), ((0, 0), (1, 0)))
        below, up_to = (np.searchsorted(negatives[order], positives, side) for side in ("left", "right"))
        return (totals[:, below] + totals[:, up_to]) / 2
