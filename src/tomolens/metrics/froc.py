"""Sensitivity against false positives a scan, by LUNA16's rules (Setio et al., Med Image Anal 42:1, 2017)."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numpy.typing import ArrayLike

from tomolens.core.arrays import Array
from tomolens.core.geometry import Geometry
from tomolens.core.regions import Annotation, Region
from tomolens.metrics.intervals import Interval, bootstrap

RATES = (0.125, 0.25, 0.5, 1.0, 2.0, 4.0, 8.0)
MOST_CANDIDATES = 100


@dataclass(frozen=True, eq=False)
class Matching:
    """One scan's candidates against its marks.

    Attributes:
        found: For each mark that counts, the best score that hit it, or -inf.
        false: The scores of the false positives.
        verdicts: For each candidate, 1 for a hit, 0 for a false positive, -1 if it is ignored or a repeat.
        hit_by: For each mark that counts, the index of its best candidate, or -1.
    """

    found: Array
    false: Array
    verdicts: Array
    hit_by: Array


def match(
    positions_mm: ArrayLike,
    scores: ArrayLike,
    annotations: Sequence[Annotation],
    geometry: Geometry | None = None,
) -> Matching:
    """Judge (n, 3) LPS candidates, of which only the best 100 are looked at.

    A candidate hits each mark whose centre is nearer than its radius. Given the `geometry` that the marks'
    regions lie on, it also hits one whose outline it is inside, which a long lesion needs.
    """
    points, values = np.asarray(positions_mm, float).reshape(-1, 3), np.asarray(scores, float)
    centres = np.array([annotation.position_mm for annotation in annotations]).reshape(-1, 3)
    radii = np.array([annotation.diameter_mm / 2 for annotation in annotations])
    hits = np.linalg.norm(centres[:, None] - points, axis=-1) < radii[:, None]
    if geometry is not None:
        voxels = np.rint(geometry.to_index(points)).astype(int)
        for row, annotation in zip(hits, annotations, strict=True):
            if annotation.region is not None:
                row |= _inside(voxels, annotation.region)
    order = np.argsort(-values, kind="stable")[:MOST_CANDIDATES]
    counted = hits[[annotation.counts for annotation in annotations]][:, order]
    hit_by = np.array([order[row.argmax()] if row.any() else -1 for row in counted], int)
    verdicts = np.full(len(values), -1)
    verdicts[order[~hits[:, order].any(0)]] = 0
    verdicts[hit_by[hit_by >= 0]] = 1
    return Matching(np.append(values, -np.inf)[hit_by], values[verdicts == 0], verdicts, hit_by)


def _inside(voxels: Array, region: Region) -> Array:
    local = voxels - region.corner
    inside = np.asarray(((local >= 0) & (local < region.inside.shape)).all(1))
    inside[inside] = region.inside[tuple(local[inside].T)]
    return inside


class Froc:
    """The curve over some scans. A sensitivity is NaN if they hold no lesion."""

    def __init__(self, outcomes: Sequence[Matching]) -> None:
        self.outcomes = list(outcomes)
        self.found = np.concatenate([[], *(outcome.found for outcome in self.outcomes)])
        self.false = np.concatenate([[], *(outcome.false for outcome in self.outcomes)])

    def sensitivity_at(self, false_per_scan: float) -> float:
        """The share of lesions found at the lowest threshold that gives no more false positives than this."""
        return float(self._sensitivity(np.ones((1, len(self.outcomes))), [false_per_scan])[0])

    def at_threshold(self, score: float) -> tuple[int, int, int]:
        """Lesions found, all lesions, and false positives, among the candidates with at least this score."""
        found = np.isfinite(self.found) & (self.found >= score)
        return int(found.sum()), len(self.found), int((self.false >= score).sum())

    @property
    def cpm(self) -> float:
        """The competition performance metric: the mean sensitivity at `RATES`."""
        return float(np.mean([self.sensitivity_at(rate) for rate in RATES]))

    def cpm_interval(self, minus: "Froc | None" = None) -> Interval:
        """`cpm`, or its lead over another curve of the same scans, with 95% limits from resampling scans."""
        return self._interval(RATES, minus)

    def interval_at(self, false_per_scan: float) -> Interval:
        """`sensitivity_at`, with 95% limits from resampling scans."""
        return self._interval([false_per_scan])

    def _interval(self, rates: Sequence[float], minus: "Froc | None" = None) -> Interval:
        def statistic(counts: Array) -> Array:
            values = self._sensitivity(counts, rates) - (minus._sensitivity(counts, rates) if minus else 0)
            defined = values[~np.isnan(values)]  # a draw of only clean scans has no sensitivity
            return np.resize(defined, len(values)) if defined.size else values

        return bootstrap(statistic, len(self.outcomes))

    @cached_property
    def _false_ahead(self) -> Array:
        """(scans, lesions): how many of each scan's false positives score as well as each lesion."""
        rows = [len(o.false) - np.searchsorted(np.sort(o.false), self.found) for o in self.outcomes]
        return np.array(rows, float).reshape(len(self.outcomes), len(self.found))

    def _sensitivity(self, counts: Array, rates: Sequence[float]) -> Array:
        """The mean over `rates`, for each row of (draws, scans) counts of how often a scan was drawn."""
        counts = counts.astype(float)
        weights = np.repeat(counts, [len(outcome.found) for outcome in self.outcomes], axis=1)
        cost = np.where(np.isfinite(self.found), counts @ self._false_ahead, np.nan)
        found = [(weights * (cost <= rate * len(self.outcomes))).sum(1) for rate in rates]
        with np.errstate(invalid="ignore"):
            return np.mean(found, axis=0) / weights.sum(1)
