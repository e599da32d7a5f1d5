"""An image file of any format."""

from threading import Lock

import numpy as np

from tomolens.core.arrays import Array, Hu
from tomolens.core.errors import TomolensError
from tomolens.io.entries import Entry, refuse_unreadable
from tomolens.io.images.image import Image
from tomolens.io.images.metaimage import open_metaimage
from tomolens.io.images.nifti import open_nifti
from tomolens.io.images.nrrd import open_nrrd
from tomolens.io.names import image_suffix

_OPENERS = {
    **dict.fromkeys((".nii", ".nii.gz"), open_nifti),
    **dict.fromkeys((".nrrd", ".nhdr"), open_nrrd),
    **dict.fromkeys((".mha", ".mhd"), open_metaimage),
}
# Deflate cannot do better than 1,032 to 1, so a header alone cannot make us set memory aside.
_MOST_COMPRESSED = {None: 1, "gzip": 1032, "zlib": 1032, "bzip2": np.inf}


def open_image(entry: Entry) -> Image:
    """Read the header of a file that has an image suffix."""
    with refuse_unreadable(entry):
        image = _OPENERS[image_suffix(entry.name) or ""](entry)
        end = max(image.start, 0) + image.skip + image.size_bytes
        if not image.is_text and image.data.size * _MOST_COMPRESSED[image.compression] < end:
            raise TomolensError("It is truncated: it ends before its last voxel.")
    return image


def looks_like_mask(image: Image) -> bool:
    """Whether all values lie in 0..255. For CT the first slice settles it."""
    if (image.slope, image.intercept) != (1, 0):
        return False
    if image.dtype.itemsize == 1:
        return True
    return _fits_a_byte(image.first_values()) and _fits_a_byte(image.load())


def _fits_a_byte(values: Array) -> bool:
    return bool(values.min() >= 0 and values.max() <= 255)


class ImageSlices:
    """The slices of an image file in HU. The file is loaded, in its stored type, when the first is wanted."""

    def __init__(self, image: Image) -> None:
        self.image = image
        self._lock = Lock()
        self._stored: Array | None = None

    def __reduce__(self) -> tuple[type, tuple[Image]]:
        return ImageSlices, (self.image,)

    def __call__(self, index: int) -> Hu:
        with self._lock:
            if self._stored is None:
                self._stored = self.image.load()[0]
        return self._hu(self._stored[index])

    def alone(self, index: int) -> Hu:
        """One slice, without loading the file if it is uncompressed."""
        plane = self.image.plane(index)
        return self(index) if plane is None else self._hu(plane)

    def _hu(self, plane: Array) -> Hu:
        if (self.image.slope, self.image.intercept) != (1, 0):
            plane = plane.astype(np.float64) * self.image.slope + self.image.intercept
        return plane.astype(np.float32, order="C")
