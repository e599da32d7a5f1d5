"""An image file of any format as a scan."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from threading import Lock

import numpy as np

from tomolens.core.arrays import Array, Hu
from tomolens.core.errors import TomolensError
from tomolens.io.entries import Entry
from tomolens.io.images.image import Image
from tomolens.io.images.nifti import open_nifti
from tomolens.io.names import image_suffix

_OPENERS = {".nii": open_nifti, ".nii.gz": open_nifti}


@contextmanager
def _refusing(entry: Entry) -> Iterator[None]:
    try:
        yield
    except TomolensError as error:
        raise TomolensError(f"{entry.name}: {error}") from error
    except (FileNotFoundError, PermissionError, MemoryError):
        raise
    except Exception as error:  # each format's library has its own kinds
        raise TomolensError(f"{entry.name} is truncated or corrupt ({error}).") from error


def open_image(entry: Entry) -> Image:
    """Read the header. Here and in `load`, a damaged file is refused by name."""
    with _refusing(entry):
        image = _OPENERS[image_suffix(entry.name) or ""](entry)
        if abs(image.geometry.slice_step_mm @ image.geometry.normal) < 1e-6:
            raise TomolensError("Its slice spacing is zero.")

    def load() -> Array:
        with _refusing(entry):
            values = image.load()
            if values.dtype.kind == "f" and not np.isfinite([values.min(), values.max()]).all():
                raise TomolensError("It holds NaN or infinite values.")
            return values

    return replace(image, load=load)


class ImageSlices:
    """The slices of an image file in HU. The file is loaded, in its stored type, when the first is wanted."""

    def __init__(self, image: Image) -> None:
        self._image = image
        self._lock = Lock()
        self._stored: Array | None = None

    def __call__(self, index: int) -> Hu:
        with self._lock:
            if self._stored is None:
                self._stored = self._image.load()
        plane = self._stored[index]
        if (self._image.slope, self._image.intercept) != (1, 0):
            plane = plane.astype(np.float64) * self._image.slope + self._image.intercept
        return plane.astype(np.float32, order="C")
