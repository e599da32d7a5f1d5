"""Images that nibabel or SimpleITK hold in memory, each taken by its own library's convention."""

import sys
from typing import Any, NamedTuple

import numpy as np

from tomolens.core.arrays import Array
from tomolens.core.errors import TomolensError
from tomolens.core.geometry import LPS_TO_RAS, Geometry
from tomolens.io.images.image import affine_from_steps, grid
from tomolens.io.images.nifti import mm_per_unit
from tomolens.io.images.provenance import Provenance


class ImageObject(NamedTuple):
    """An image's values, (slice, row, column), which may be the library's own array."""

    values: Array
    geometry: Geometry
    provenance: Provenance | None = None


def unpack_image(image: Any) -> ImageObject:
    """A library that has not been imported has made no image, so neither is imported here."""
    if "nibabel" in sys.modules and isinstance(image, sys.modules["nibabel"].spatialimages.SpatialImage):
        return _from_nibabel(image)
    if "SimpleITK" in sys.modules and isinstance(image, sys.modules["SimpleITK"].Image):
        return _from_sitk(image)
    advice = " For an array, use tl.Scan.from_array(hu, spacing_mm)." * isinstance(image, np.ndarray)
    raise TomolensError(
        f"This needs a path, a nibabel image or a SimpleITK image, not {type(image).__name__}.{advice}"
    )


def _from_nibabel(image: Any) -> ImageObject:
    header = image.header
    affine = np.array(header.get_best_affine() if image.affine is None else image.affine, float)
    provenance = None
    if hasattr(header, "get_sform"):
        affine[:3] *= mm_per_unit(header)
        provenance = Provenance.from_line(header["descrip"].item().decode("latin-1"))
        if not (header["sform_code"] or header["qform_code"]):
            provenance = (provenance or Provenance())._replace(unoriented=True)
    sizes = (*image.shape, 1, 1)[:3]
    geometry = _one_volume(sizes, LPS_TO_RAS @ affine, int(np.prod(image.shape[3:])))
    return ImageObject(_real(np.asanyarray(image.dataobj)).reshape(sizes).T, geometry, provenance)


def _from_sitk(image: Any) -> ImageObject:
    count, sizes = image.GetDimension(), image.GetSize()
    steps = (np.reshape(image.GetDirection(), (count, count)) * image.GetSpacing()).T
    affine = affine_from_steps(steps[:3, :3], np.array(image.GetOrigin()[:3]))
    layers = image.GetNumberOfComponentsPerPixel() * int(np.prod(sizes[3:]))
    geometry = _one_volume((*sizes, 1)[:3], affine, layers)
    values = sys.modules["SimpleITK"].GetArrayViewFromImage(image)
    return ImageObject(_real(values).reshape(geometry.shape), geometry)


def _one_volume(sizes: tuple[int, ...], affine: Array, layers: int) -> Geometry:
    if layers > 1:
        raise TomolensError(f"The image holds {layers} volumes or colours. Pass one volume at a time.")
    return grid(sizes, affine, layers)


def _real(values: Array) -> Array:
    if values.dtype.kind not in "biuf" or not np.isfinite([values.min(), values.max()]).all():
        raise TomolensError("The image holds NaN, infinite values, colours or complex numbers.")
    return values
