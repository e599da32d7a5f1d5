"""Values along a line, and the width of the peak that it crosses."""

import math
from functools import reduce
from typing import NamedTuple

import numpy as np
from scipy import ndimage

from tomolens.core.arrays import Array, Hu
from tomolens.core.errors import TomolensError

_SAMPLES_A_PIXEL = 4
_AUTOMATIC_HALF_LENGTH = 8
_FAT_ABOVE_HU = -200.0
# Past this, more contrast earns nothing, or bone and metal would always win.
_AMPLE_CONTRAST_HU = 200.0


class Line(NamedTuple):
    """A segment within a slice, in pixels counted from 0."""

    start_row: float
    start_column: float
    end_row: float
    end_column: float


class Profile(NamedTuple):
    distance_mm: Array
    hu: Array


def line_profile(hu: Hu, line: Line, pixel_mm: tuple[float, float]) -> Profile:
    """A (row, column) slice, interpolated linearly every quarter of a pixel along `line`."""
    ends = np.reshape(line, (2, 2)).astype(float)
    if not ((ends >= 0) & (ends <= np.subtract(hu.shape, 1))).all() or np.array_equal(*ends):
        raise TomolensError(
            f"A profile needs two different ends within rows 0..{hu.shape[0] - 1} "
            f"and columns 0..{hu.shape[1] - 1}."
        )
    count = math.ceil(math.dist(*ends) * _SAMPLES_A_PIXEL) + 1
    values = ndimage.map_coordinates(hu, np.linspace(ends[0], ends[1], count).T, float, 1, "nearest")
    return Profile(np.linspace(0, math.dist(*(ends * pixel_mm)), count), values)


def fwhm_mm(profile: Profile) -> float:
    """Full width at half maximum of the largest peak or dip, above the level of the line's outer tenths.

    NaN unless the profile comes back through half its height on both sides.
    """
    tail = max(1, len(profile.hu) // 10)
    height = profile.hu - (profile.hu[:tail].mean() + profile.hu[-tail:].mean()) / 2
    peak = int(np.abs(height).argmax())
    if abs(height[peak]) < 1e-3:
        return math.nan
    height = height / height[peak]
    right = half_crossing(profile.distance_mm[peak:], height[peak:])
    return right - half_crossing(profile.distance_mm[peak::-1], height[peak::-1])


def half_crossing(x: Array, y: Array) -> float:
    """Where a curve that starts at 1 first falls to 0.5, or NaN if it never does."""
    below = np.flatnonzero(y <= 0.5)
    if not below.size:
        return math.nan
    pair = [below[0], below[0] - 1]
    return float(np.interp(0.5, y[pair], x[pair]))


def line_across_peak(hu: Hu) -> Line | None:
    """A line across the clearest thin bright structure, such as a vessel, on a level background.

    One that lies in fat or soft tissue is preferred. None if the slice has no such structure at all.
    """
    half = _AUTOMATIC_HALF_LENGTH
    if min(hu.shape) <= 2 * half:
        return None
    smooth = ndimage.gaussian_filter(hu, 0.7)
    for background_above_hu in (_FAT_ABOVE_HU, -math.inf):
        across, down = (_peak_clarity(image, half, background_above_hu) for image in (smooth, smooth.T))
        clarity = across if across.max() >= down.max() else down
        along, start = divmod(int(clarity.argmax()), clarity.shape[1])
        if clarity[along, start] > 0:
            end = start + 2 * half
            return Line(along, start, along, end) if clarity is across else Line(start, along, end, along)
    return None


def _peak_clarity(image: Array, half: int, background_above_hu: float) -> Array:
    """For each run of 2 half + 1 columns: how far its middle rises above its ends, less their spread."""
    width = image.shape[1] - 2 * half
    runs = [image[:, start : start + width] for start in range(2 * half + 1)]
    ends = runs[: half // 2] + runs[-(half // 2) :]
    highest, lowest = reduce(np.maximum, ends), reduce(np.minimum, ends)
    clarity = np.minimum(runs[half] - highest, _AMPLE_CONTRAST_HU) - 2 * (highest - lowest)
    # Highest across the run too, or the line would only graze the tip of something larger.
    summit = runs[half] >= reduce(np.maximum, [*runs, ndimage.maximum_filter1d(runs[half], 3, axis=0)])
    return np.where(summit & (lowest > background_above_hu), clarity, 0)
