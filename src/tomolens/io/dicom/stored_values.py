"""From HU to a slice's stored values."""

from typing import NamedTuple

import numpy as np

from tomolens.core.arrays import Array, Hu
from tomolens.core.padding import AIR_HU, PADDING_HU
from tomolens.io.dicom.frames import Frame
from tomolens.io.dicom.repairs import decimal

LOWEST_STORED, HIGHEST_STORED = -(2**15), 2**15 - 1


class Stored(NamedTuple):
    """Signed 16-bit values, their rescale, their padding value if tagged, and how many were clipped."""

    values: Array
    slope: float
    intercept: float
    padding: int | None
    clipped: int


def quantise(hu: Hu, source: Frame) -> Stored:
    """On the source's own scale wherever that serves, so that unchanged values come back exactly."""
    slope, intercept = source.slope, source.intercept
    if slope == 1 and intercept.is_integer():
        steps = np.rint(hu - np.float32(intercept))
    else:
        steps = np.rint((hu.astype(np.float64) - intercept) / slope)
        if abs(slope) > 1 and not np.array_equal((steps * slope + intercept).astype(np.float32), hu):
            slope, intercept, steps = 1.0, 0.0, np.rint(hu)
        while abs(slope) < 1 and np.ptp(steps) > HIGHEST_STORED - LOWEST_STORED:
            slope = float(decimal(min(2 * abs(slope), 1.0)))
            steps = np.rint((hu.astype(np.float64) - intercept) / slope)
    low, high, clipped = float(steps.min()), float(steps.max()), 0
    if low < LOWEST_STORED or high > HIGHEST_STORED:
        if high - low <= HIGHEST_STORED - LOWEST_STORED:
            shift = high - HIGHEST_STORED if high > HIGHEST_STORED else low - LOWEST_STORED
        else:
            shift = -LOWEST_STORED if low >= 0 else 0
        steps -= shift
        intercept = float(decimal(intercept + shift * slope))
        clipped = int(np.count_nonzero((steps < LOWEST_STORED) | (steps > HIGHEST_STORED)))
        np.clip(steps, LOWEST_STORED, HIGHEST_STORED, out=steps)
    return Stored(
        steps.astype("<i2", order="C"), slope, intercept, _padding(source, slope, intercept), clipped
    )


def _padding(source: Frame, slope: float, intercept: float) -> int | None:
    tagged = source.encoding.padding
    if tagged is None:
        return None
    hu = source.encoding.as_stored(tagged) * source.slope + source.intercept
    # Above air, the tag is either wrong or names padding that the reader has lowered.
    stored = round(((PADDING_HU if hu > AIR_HU else hu) - intercept) / slope)
    return stored if LOWEST_STORED <= stored <= HIGHEST_STORED else None
