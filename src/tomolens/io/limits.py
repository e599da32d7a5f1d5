"""The largest input that is read. Each is checked from headers, before memory is taken."""

from tomolens.core.errors import TomolensError

MAX_SLICES = 10_000
MAX_SIDE_PIXELS = 2_048
MAX_IMAGE_FILE_VOXELS = 2**32
MAX_FILES = 500_000
MAX_HEADER_BYTES = 2**27
MAX_UNZIPPED_BYTES = 50 * 10**9
MAX_TABLE_CHARACTERS = 100 * 10**6


def check_stack(slices: int, rows: int, columns: int) -> None:
    """Refuse a stack of slices that is past the limits."""
    if slices > MAX_SLICES:
        raise TomolensError(f"The scan has {slices:,} slices; the limit is {MAX_SLICES:,}.")
    if max(rows, columns) > MAX_SIDE_PIXELS:
        raise TomolensError(
            f"The slices are {rows:,} x {columns:,} pixels; the limit is {MAX_SIDE_PIXELS:,} a side."
        )


def check_array(shape: tuple[int, ...], layers: int = 1) -> None:
    """Refuse an image file that is past the limits. Its slices may lie along any axis."""
    first, second, longest = sorted(shape)
    check_stack(longest, first, second)
    if (voxels := first * second * longest * layers) > MAX_IMAGE_FILE_VOXELS:
        raise TomolensError(f"The image has {voxels:,} voxels; the limit is {MAX_IMAGE_FILE_VOXELS:,}.")
