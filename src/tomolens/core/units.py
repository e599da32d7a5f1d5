"""Whether values are Hounsfield units. On anything else a model would quietly find nothing."""

import numpy as np

from tomolens.core.arrays import Array, spread
from tomolens.core.errors import TomolensError
from tomolens.core.padding import PADDING_BELOW_HU
from tomolens.core.scan import Scan

_SAMPLED_SLICES = 3
_MORE_SLICES = 16
_WIDER_THAN_A_CROP_MM = 150.0
_WIDER_THAN_SOLID_BONE_MM = 40.0


def require_hu(scan: Scan) -> None:
    """Refuse, with the cause, a scan whose header or values show that it is not in HU."""
    if cause := why_not_hu(scan):
        raise TomolensError(f"The values are not Hounsfield units: {cause}.")


def why_not_hu(scan: Scan) -> str | None:
    """The evidence that the scan is not in HU, from its header and a few slices; None if there is none."""
    if scan.declared_units:
        return f"the header says so ({scan.declared_units})"
    # A few slices may be blank by chance, so a refusal rests on more.
    return _judge(scan, _SAMPLED_SLICES) and _judge(scan, _MORE_SLICES)


def _judge(scan: Scan, count: int) -> str | None:
    stride = max(1, min(scan.geometry.size) // 128)
    planes = [scan.slice(index) for index in spread(range(len(scan)), count)]
    if not all(np.isfinite(plane).all() for plane in planes):
        return "some are NaN or infinite"
    sample = np.concatenate([plane[::stride, ::stride].ravel() for plane in planes])
    values = sample[sample >= PADDING_BELOW_HU]
    if not values.size:
        return "all of them lie far below air (-1000)"
    low, high = float(values.min()), float(values.max())
    if low == high:
        return None
    span = f"they run from {low:.4g} to {high:.4g}"
    width_mm = float(np.min(np.multiply(scan.geometry.size, scan.geometry.pixel_mm)))
    if low >= -1.5 and high <= 1.5:
        return f"{span}, as in a normalised image or a mask"
    if low > -8 and high < 20 and abs(values.std() - 1) < 0.5 and (values % 1).any():
        return f"{span}, as in a standardised image"
    # Noise in a real crop does not stop at exactly 0 or 255; a window piles values up there.
    zeros = (values == 0).mean()
    piled = zeros > max(0.02, 5 * _share(values, 0, 1.5), 10 / values.size) or (low, high) == (0, 255)
    is_mask = low == 0 and zeros > 0.5
    if low >= 0 and high <= 255 and (piled or is_mask or (high > 200 and width_mm > _WIDER_THAN_A_CROP_MM)):
        return f"{span}, as in an 8-bit picture or a mask"
    if _is_offset(values, width_mm):
        return f"{span} with soft tissue near 1024, so the offset of 1024 has not been subtracted"
    if _is_offset_twice(sample):
        return "air is near -2024 and soft tissue near -1000, so the offset of 1024 was subtracted twice"
    if low >= 0 and (np.median(values) > 10_000 or _share(values, 5_000, np.inf) > 0.1):
        return f"{span}, with no air and much that is denser than any tissue"
    dark = (values < 0.1 * np.quantile(values, 0.99)).mean()
    if low >= 0 and dark > 0.1 and width_mm > _WIDER_THAN_A_CROP_MM:
        return f"{span}, with a background near 0 and no air or fat, as in MR, PET or a windowed picture"
    return None


def _share(values: Array, low: float, high: float) -> float:
    return float(((values > low) & (values < high)).mean())


def _is_offset(values: Array, width_mm: float) -> bool:
    """Air near 0 and tissue near 1024, which a crop of soft tissue and bone must not be taken for."""
    fill = values == values.min()
    if values.min() < -400 and fill.mean() < 0.25 and _share(values, 850, 1150) > 0.1:
        values = values[~fill]  # padding, which the offset has lifted
    water = _share(values, 850, 1150)
    # Bone spreads over every density; soft tissue is one narrow peak.
    beside = max(_share(values, 400, 700), _share(values, 1250, 1550))
    if _share(values, -np.inf, -60) > 0.01 or water < max(0.01, 2 * beside):
        return False
    air = values[values < 200]
    if air.size < 0.05 * values.size:
        return water > 0.6 and width_mm > _WIDER_THAN_SOLID_BONE_MM
    return width_mm > _WIDER_THAN_A_CROP_MM or float(np.median(air)) < 32


def _is_offset_twice(values: Array) -> bool:
    """Unlike padding, air that has been moved down to -2024 is noisy."""
    lowest = values[(values > -2100) & (values < -1950)]
    if lowest.size < 0.3 * values.size or np.unique(lowest).size < 10:
        return False
    return _share(values, -1150, -900) > 20 * _share(values, -150, 150)
