"""Means with 95% percentile bootstrap intervals (Efron and Tibshirani, 1993)."""

import math
from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

from tomolens.core.arrays import Array

RESAMPLES = 2000
_BATCH = 200


class Interval(NamedTuple):
    """An estimate and its 95% limits, which are NaN where there is nothing to resample."""

    value: float
    low: float = math.nan
    high: float = math.nan


def resample(statistic: Callable[[Array], Array], units: int) -> Array:
    """A statistic's draws: its value on the data, then on each resample of `units` independent things.

    The seed is fixed, so a table can be reproduced, and draws from the same units are paired.

    Args:
        statistic: Maps (resamples, units) counts of how often each was drawn to (resamples, ...) values.

    Returns:
        (1 + RESAMPLES, ...). With one unit there is nothing to resample, and all but the first are NaN.
    """
    value = statistic(np.ones((1, units)))
    if units < 2:
        return np.concatenate([value, np.full((RESAMPLES, *value.shape[1:]), np.nan)])
    rng, chances = np.random.default_rng(0), np.full(units, 1 / units)
    draws = [statistic(rng.multinomial(units, chances, _BATCH)) for _ in range(RESAMPLES // _BATCH)]
    return np.concatenate([value, *draws])


def interval_of(draws: Array) -> Interval:
    """From `resampled`'s draws, or from any arithmetic on them."""
    with np.errstate(invalid="ignore"):
        low, high = np.quantile(draws[1:], [0.025, 0.975])
    return Interval(float(draws[0]), float(low), float(high))


def bootstrap(statistic: Callable[[Array], Array], units: int) -> Interval:
    """The interval of a statistic that gives one number; see `resampled`."""
    return interval_of(resample(statistic, units))


def resampling_unit(patients: Sequence[str]) -> str:
    """What `mean_interval` resamples, given each slice's patient."""
    return "patient" if len(set(patients)) > 1 else "slice"


def finite_mean(values: Array) -> float:
    """The mean of the finite values, if any: one slice of plain air must not make a mean PSNR infinite."""
    finite = values[np.isfinite(values)]
    return float(finite.mean()) if finite.size else sum(values.tolist()) / len(values)


def mean_interval(values: Array, patients: Sequence[str]) -> Interval:
    """`finite_mean` over slices. Whole patients are resampled where there are several, or else slices."""
    finite = np.isfinite(values)
    if not finite.any():
        return Interval(finite_mean(values))
    units = np.asarray(patients) if resampling_unit(patients) == "patient" else np.arange(len(values))
    _, unit = np.unique(units[finite], return_inverse=True)
    sums, sizes = np.bincount(unit, values[finite]), np.bincount(unit)
    return bootstrap(lambda counts: counts @ sums / (counts @ sizes), len(sums))


def paired_difference(values: Array, baseline: Array, patients: Sequence[str]) -> Interval:
    """The mean of `values - baseline`, slice by slice. Pairs with an infinite score are left out."""
    if np.isinf(values).all() and np.array_equal(values, baseline):
        return Interval(0.0)
    with np.errstate(invalid="ignore"):
        differences = values - baseline
    defined = ~np.isnan(differences)
    return mean_interval(differences[defined], np.asarray(patients)[defined].tolist())
