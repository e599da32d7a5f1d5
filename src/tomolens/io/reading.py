"""Open the CT scans in a file, folder or zip, or take one from nibabel or SimpleITK."""

from os import PathLike
from typing import TYPE_CHECKING

import numpy as np

from tomolens.core.errors import TomolensError
from tomolens.core.scan import Scan
from tomolens.io.images.objects import unpack_image
from tomolens.io.listing import ListedScan
from tomolens.io.scan_code import patient_key
from tomolens.io.sources import frames_of
from tomolens.io.survey import Survey, image_scan, survey

if TYPE_CHECKING:
    import SimpleITK
    from nibabel.spatialimages import SpatialImage

__all__ = ["is_dicom", "open_all", "open_scan", "patient_key", "read", "survey"]

_MOST_LISTED = 30


def read(
    path: "str | PathLike[str] | SpatialImage | SimpleITK.Image", series: int | str | None = None
) -> Scan:
    """Read one CT scan into memory.

    Args:
        path: A DICOM file, folder or zip; a NIfTI, NRRD or MetaImage file; or a nibabel or SimpleITK image,
            which is copied and placed in the patient by that library's own convention.
        series: Which scan, if there are several: its number in `tomolens info`, or its series UID.

    Returns:
        The scan. Its `notes` say what is unusual about it, such as a missing slice.

    Raises:
        TomolensError: If there is no CT scan, if there are several and `series` picks none of them, or if
            the scan is damaged or past a limit. The message names the cause.

    Example:
        >>> scan = tl.read("study/")
        >>> again = tl.read(scan.to_nibabel())
    """
    if isinstance(path, str | PathLike):
        return open_scan(path, series).load()
    values, geometry, provenance = unpack_image(path)
    if series not in (None, 1, "1"):
        raise TomolensError("An image is one scan, so there is no `series` to choose.")
    hu = np.array(values, np.float32, order="C")
    return image_scan(geometry, hu, provenance, is_8_bit=values.dtype.itemsize == 1)


def open_scan(path: str | PathLike[str], series: int | str | None = None) -> Scan:
    """As `read`, with no pixels read until a slice is asked for."""
    return _choose(survey(path), series).open()


def open_all(path: str | PathLike[str]) -> list[Scan]:
    """Every CT scan in `path`, in the order of `tomolens info`. A damaged one is refused."""
    return [found.open() for found in survey(path).scans]


def is_dicom(scan: Scan) -> bool:
    """Whether the scan, or the one that it was derived from, was read from DICOM."""
    return bool(frames_of(scan))


def _choose(found: Survey, series: int | str | None) -> ListedScan:
    path = found.path
    if not found.scans:
        raise TomolensError(found.why_empty())
    wanted = "" if series is None else str(series).strip()
    matches = [scan for scan in found.scans if series is None or wanted in (str(scan.number), scan.uid)]
    if len(matches) == 1:
        return matches[0]
    if not matches:
        problem = f"{path} has no scan {wanted}."
    elif series is None:
        problem = f"{path} holds {len(matches)} CT scans."
    else:
        problem = f"{len(matches)} scans share that series UID."
    listed = matches or found.scans
    lines = [f"  {scan.number}: {scan.summary()}" for scan in listed[:_MOST_LISTED]]
    if len(listed) > _MOST_LISTED:
        lines.append(f"  and {len(listed) - _MOST_LISTED} more; `tomolens info` lists them all")
    raise TomolensError("\n".join([f"{problem} Choose one by its number, with `series`:", *lines]))
