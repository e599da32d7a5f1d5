"""Whether values are Hounsfield units. On anything else a model would quietly find nothing."""

import numpy as np

from tomolens.core.errors import TomolensError
from tomolens.core.padding import PADDING_BELOW_HU
from tomolens.core.scan import Scan

_SAMPLED_SLICES = 3
_MORE_SLICES = 16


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
    indices = np.unique(((np.arange(count) + 0.5) * len(scan) / count).astype(int))
    stride = max(1, min(scan.geometry.size) // 128)
    planes = [scan.slice(int(index)) for index in indices]
    if not all(np.isfinite(plane).all() for plane in planes):
        return "some are NaN or infinite"
    values = np.concatenate([plane[::stride, ::stride].ravel() for plane in planes])
    values = values[values >= PADDING_BELOW_HU]
    if not values.size:
        return "all of them lie far below air (-1000)"
    low, high = float(values.min()), float(values.max())
    span = f"they run from {low:.4g} to {high:.4g}"
    if -1.5 <= low and high <= 1.5 and (low < high):
        return f"{span}, as in a normalised image or a mask"
    if low == high:
        return None
    if low < 0 and high < 20 and low > -8 and (values % 1).any() and abs(values.std() - 1) < 0.5:
        return f"{span}, as in a standardised image"
    # Noise in a real crop seldom stops at exactly 0; a window piles values up there.
    if low == 0 and high <= 255 and ((values == 0).mean() > 0.02 or high == 255):
        return f"{span}, as in an 8-bit picture or a mask"
    if low >= -30:
        air = (values < 200).mean()
        between = ((values > 400) & (values < 700)).mean()
        water = ((values > 850) & (values < 1150)).mean()
        if (
            water > 0.02
            and water > 2 * between
            and (air > 0.05 or water > 0.6)
            and water > 2 * ((values > 1250) & (values < 1550)).mean()
        ):
            return f"{span} with soft tissue near 1024, so the offset of 1024 has not been subtracted"
        if np.median(values) > 20_000:
            return f"{span}, far above any tissue"
    return None
