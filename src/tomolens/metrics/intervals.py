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


def bootstrap(statistic: Callable[[Array], Array], units: int) -> Interval:
    """Resample `units` independent things, with a fixed seed so that a table can be reproduced.

    `statistic` maps (resamples, units) counts of how often each was drawn to (resamples,) values.
    """
    value = float(statistic(np.ones((1, units)))[0])
    if units < 2:
        return Interval(value)
    rng, chances = np.random.default_rng(0), np.full(units, 1 / units)
    draws = [statistic(rng.multinomial(units, chances, _BATCH)) for _ in range(RESAMPLES // _BATCH)]
    low, high = np.quantile(draws, [0.025, 0.975])
    return Interval(value, float(low), float(high))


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
