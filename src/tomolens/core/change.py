"""How a lesion changed between two visits, and how places in one scan map to the other."""

import math
from dataclasses import dataclass
from typing import Literal, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from tomolens.core.arrays import Array
from tomolens.core.geometry import Geometry

Position = tuple[float, float, float]
Status = Literal["new", "stable", "grown", "shrunk", "not covered"]

# The change in volume that the NELSON trial, and most guidelines since, take for growth.
LEAST_CHANGE = 0.25
_INVERSE_STEPS = 40


class Volume(NamedTuple):
    """A measured volume, and half the width of its 95% interval."""

    mm3: float
    uncertainty_mm3: float


@dataclass(frozen=True)
class Change:
    """A finding beside the same place at the earlier visit.

    Attributes:
        status: "not covered" if the earlier scan does not show that place.
        prior_volume_mm3: None if it was not there.
        doubling_days: Negative for a halving time. None if the volume is the same, or the days are unknown.
        doubling_days_interval: Its 95% interval, the faster end first. The slower is None if the volumes'
            uncertainty allows no change at all.
        volume_change_percent, volume_change_interval_percent: Of the earlier volume, with a 95% interval.
        days: Between the two scans, if known.
        matched_by: "position" if it was a finding at both visits, "second look" if it was outlined at its
            place in the earlier scan, or "reader".
        prior_label: Its label in `FollowUp.prior`.
        prior_position_mm: Its centre in the earlier scan, LPS; or the place where it would have been.
    """

    status: Status
    prior_volume_mm3: float | None = None
    doubling_days: float | None = None
    doubling_days_interval: tuple[float, float | None] | None = None
    volume_change_percent: float | None = None
    volume_change_interval_percent: tuple[float, float] | None = None
    days: float | None = None
    matched_by: Literal["position", "second look", "reader"] | None = None
    prior_label: int | None = None
    prior_position_mm: Position | None = None

    def __str__(self) -> str:
        """Such as "grown +62%"."""
        percent = self.volume_change_percent
        return self.status if percent is None else f"{self.status} {percent:+z.0f}%"


def change_between(before: Volume, after: Volume, days: float | None, least_doubt: float = 0.0) -> Change:
    """Grown or shrunk if the volume changed by over a quarter, and by more than its uncertainty.

    Growth is exponential and a volume's error grows with it, so the two errors add on the logarithm.
    `least_doubt` is the least half-width of the interval on that scale.

    >>> str(change_between(Volume(100, 10), Volume(200, 20), days=365))
    'grown +100%'
    """
    growth = math.log(after.mm3 / before.mm3)
    doubt = math.hypot(before.uncertainty_mm3 / before.mm3, after.uncertainty_mm3 / after.mm3)
    doubt = max(doubt, least_doubt)
    status: Status = "stable"
    if abs(after.mm3 - before.mm3) > LEAST_CHANGE * before.mm3 and abs(growth) > doubt:
        status = "grown" if growth > 0 else "shrunk"
    doubling_days, interval = None, None
    if days and growth:
        doubling_days = days * math.log(2) / growth
        share = doubt / abs(growth)
        interval = doubling_days / (1 + share), doubling_days / (1 - share) if share < 1 else None
    return Change(
        status,
        prior_volume_mm3=before.mm3,
        doubling_days=doubling_days,
        doubling_days_interval=interval,
        volume_change_percent=100 * math.expm1(growth),
        volume_change_interval_percent=(100 * math.expm1(growth - doubt), 100 * math.expm1(growth + doubt)),
        days=days,
    )


@dataclass(frozen=True)
class Missing:
    """A finding of the earlier visit that has no match at the later one.

    Attributes:
        status: "not covered" if the later scan does not show its place.
        position_mm: The place where it would be in the later scan, LPS.
    """

    status: Literal["gone", "not covered"]
    prior_label: int
    prior_position_mm: Position
    prior_volume_mm3: float
    position_mm: Position
    tracking_uid: str | None = None


@dataclass(frozen=True, eq=False, repr=False)
class Alignment:
    """The mapping of LPS positions between a scan and an earlier one of the same patient.

    Attributes:
        grid: A coarse grid in the later scan.
        shifts_mm: (3, *grid.shape): the LPS vector from each of its voxels to the same place earlier.
    """

    grid: Geometry
    shifts_mm: Array

    def to_prior(self, points_mm: ArrayLike) -> Array:
        """Where (..., 3) points of the later scan lay at the earlier visit."""
        return np.add(points_mm, self._shifts_at(points_mm))

    def from_prior(self, points_mm: ArrayLike) -> Array:
        """The inverse of `to_prior`."""
        points = np.subtract(points_mm, self.shifts_mm.mean((1, 2, 3)))
        # Half steps converge even where a breath stretches the lung to twice its size.
        for _ in range(_INVERSE_STEPS):
            points += (points_mm - self.to_prior(points)) / 2
        return points

    def _shifts_at(self, points_mm: ArrayLike) -> Array:
        from scipy import ndimage  # slow to import

        places = self.grid.to_index(np.reshape(points_mm, (-1, 3))).T
        shifts = [ndimage.map_coordinates(one, places, order=1, mode="nearest") for one in self.shifts_mm]
        return np.stack(shifts, axis=-1).reshape(np.shape(points_mm))
