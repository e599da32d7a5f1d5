"""A scan in the forms that other programs take: nibabel's, SimpleITK's, and a notebook's picture."""

import io
import logging
from typing import TYPE_CHECKING, Any

import numpy as np

from tomolens.core.arrays import Array
from tomolens.core.concepts import SOFT_TISSUE
from tomolens.core.geometry import LPS_TO_RAS
from tomolens.core.padding import AIR_HU
from tomolens.core.resample import EvenStack
from tomolens.core.scan import Scan

if TYPE_CHECKING:
    import nibabel

_log = logging.getLogger(__name__)
_PICTURE_PIXELS = 320
_LEFT, _BACK, _HEAD = np.eye(3)


def to_nibabel(scan: Scan) -> "nibabel.Nifti1Image":
    import nibabel

    scan = _on_even_grid(scan)
    image = nibabel.Nifti1Image(scan.hu.copy().T, LPS_TO_RAS @ scan.geometry.affine[:, [2, 1, 0, 3]])
    image.set_sform(image.affine, "scanner")
    image.header.set_xyzt_units("mm")
    return image


def to_sitk(scan: Scan) -> Any:
    import SimpleITK

    scan = _on_even_grid(scan)
    steps_mm = scan.geometry.affine[:3, 2::-1]
    spacing_mm = np.linalg.norm(steps_mm, axis=0)
    image = SimpleITK.GetImageFromArray(scan.hu)
    image.SetSpacing(spacing_mm.tolist())
    image.SetDirection((steps_mm / spacing_mm).ravel().tolist())
    image.SetOrigin(scan.geometry.positions_mm[0].tolist())
    return image


def to_png(scan: Scan) -> bytes:
    """The axial and coronal planes through its middle, as a radiologist hangs them, whatever its axes."""
    from PIL import Image, ImageDraw

    downwards = (_BACK, -_HEAD) if min(scan.shape) > 1 else (_BACK,)
    hu = np.hstack([_middle_plane(scan, down) for down in downwards])
    grey = np.clip((hu - SOFT_TISSUE.level_hu) / SOFT_TISSUE.width_hu + 0.5, 0, 1)
    picture = Image.fromarray(np.rint(255 * grey).astype(np.uint8))
    ImageDraw.Draw(picture).text((2, _PICTURE_PIXELS // 2), "R", fill=255)
    data = io.BytesIO()
    picture.save(data, "PNG")
    return data.getvalue()


def _on_even_grid(scan: Scan) -> Scan:
    if scan.geometry.is_regular:
        return scan
    even = EvenStack(scan.geometry)
    _log.warning("Note: An image needs evenly spaced slices, so the scan was resampled: %s.", even.summary())
    return even.resample(scan)


def _middle_plane(scan: Scan, down: Array) -> Array:
    geometry, shape = scan.geometry, np.array(scan.shape)
    width_mm = (np.abs(geometry.affine[:3, :3]) @ shape).max()
    offsets_mm = np.linspace(-0.5, 0.5, _PICTURE_PIXELS)[:, None] * width_mm
    points_mm = geometry.to_patient((shape - 1) // 2) + (offsets_mm * down)[:, None] + offsets_mm * _LEFT
    indices = np.rint(geometry.to_index(points_mm)).astype(int)
    inside = ((indices >= 0) & (indices < shape)).all(axis=-1)
    plane = np.full(inside.shape, AIR_HU)
    plane[inside] = scan.hu[tuple(indices[inside].T)]
    return plane
