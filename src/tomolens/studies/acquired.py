"""Measuring in the scanner's own slices, so that a file's axis order cannot change a score."""

from tomolens.core.scan import Scan
from tomolens.tasks.planes import slice_axis


def as_acquired(scan: Scan) -> Scan:
    """The scan with its reconstructed slices along the first axis."""
    axis = slice_axis(scan.geometry)
    if axis == 0:
        return scan
    from tomolens.core.resample import transposed

    return transposed(scan, (1, 0, 2) if axis == 1 else (2, 1, 0))
