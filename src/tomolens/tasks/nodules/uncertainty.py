"""How far a measured volume may be from the truth, as fitted to the errors of the phantom study."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np

from tomolens.core.arrays import Array

COVERAGE = 0.95
# With fewer measurements, the worst twentieth of their errors is a matter of luck.
_FEWEST = 100


class Conditions(NamedTuple):
    """Attributes:
    diameter_mm: Of the ball with the measured volume.
    haze: The share of the lesion that is ground glass.
    contact: The share of its surface that touches a vessel or the wall.
    """

    diameter_mm: float
    slice_mm: float
    haze: float
    contact: float

    @property
    def terms(self) -> dict[str, float]:
        """The logarithm of the relative error is taken to be linear in these."""
        size = float(np.log(np.clip(self.diameter_mm, 3, 80) / 10))
        return {
            "constant": 1.0,
            "log_size": size,
            "log_size_squared": size**2,
            # Slices under a millimetre were not studied, and are given no credit.
            "log_slice": float(np.log(max(self.slice_mm, 1.0))),
            "haze": self.haze,
            "root_contact": self.contact**0.5,
        }


def relative_uncertainty(calibration: Mapping[str, float], conditions: Conditions) -> float | None:
    """Half the width of a volume's 95% interval, over the volume. None without a calibration."""
    if not calibration:
        return None
    return float(np.exp(sum(calibration[name] * term for name, term in conditions.terms.items())))


def fit_uncertainty(conditions: Sequence[Conditions], errors: Array) -> dict[str, float]:
    """The calibration for these errors, each relative to its measured volume. Empty if they are too few.

    Least squares gives how the usual error varies, and the errors' own spread about that gives the 95%.
    """
    if len(conditions) < _FEWEST:
        return {}
    terms = np.array([list(one.terms.values()) for one in conditions])
    # An error that happens to be nil would have a logarithm that outweighs all the others.
    logarithms = np.log(np.abs(errors) + 0.01)
    weights = np.linalg.lstsq(terms, logarithms)[0]
    weights[0] += np.log(np.quantile(np.abs(errors) / np.exp(terms @ weights), COVERAGE))
    return dict(zip(conditions[0].terms, weights.round(4).tolist(), strict=True))
