"""The thing under test: any function from scan to scan that keeps the slices and the field of view."""

from collections.abc import Callable

import numpy as np

from tomolens.core.arrays import Hu, block_means
from tomolens.core.errors import TomolensError
from tomolens.core.scan import Scan

Process = Callable[[Scan], Scan]


def fineness(scan: Scan, output: Scan) -> int:
    """Output pixels for each input pixel, along each in-plane axis."""
    slices, rows, columns = scan.geometry.shape
    factor = output.geometry.size[0] // rows
    if output.geometry.shape != (slices, rows * factor, columns * factor):
        raise TomolensError(
            f"The method turned shape {scan.geometry.shape} into {output.geometry.shape}. To be measured, "
            "it must keep the slices, and keep the pixels or divide them by a whole number."
        )
    return factor


def on_grid_of(scan: Scan, output: Scan) -> Hu:
    """The (slice, row, column) values of `output`, an upscaler's averaged back onto the input's pixels."""
    factor = fineness(scan, output)
    if factor == 1:
        return output.hu
    return np.stack([block_means(hu, factor) for hu in output.slices()])
