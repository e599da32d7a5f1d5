"""Open the CT scans in a file, folder or zip."""

from os import PathLike

from tomolens.core.errors import TomolensError
from tomolens.core.scan import Scan
from tomolens.io.listing import ListedScan
from tomolens.io.scan_code import patient_key
from tomolens.io.sources import frames_of
from tomolens.io.survey import Survey, survey

__all__ = ["is_dicom", "open_all", "open_scan", "patient_key", "read", "survey"]


def open_scan(path: str | PathLike[str], series: int | str | None = None) -> Scan:
    """As `read`, with no pixels read until a slice is asked for."""
    return _chosen(survey(path), series).open()


def read(path: str | PathLike[str], series: int | str | None = None) -> Scan:
    """The CT scan in a DICOM file, folder or zip, or in a NIfTI, NRRD or MetaImage file, all in memory.

    Args:
        series: Which of several: its number in `tomolens info`, or its series UID.
    """
    return open_scan(path, series).loaded()


def open_all(path: str | PathLike[str]) -> list[Scan]:
    """Every CT scan in `path`, in the order of `tomolens info`. A damaged one is refused."""
    return [found.open() for found in survey(path).scans]


def is_dicom(scan: Scan) -> bool:
    """Whether the scan, or the one that it was derived from, was read from DICOM."""
    return bool(frames_of(scan))


def _chosen(found: Survey, series: int | str | None) -> ListedScan:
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
    lines = [f"  {scan.number}: {scan.summary()}" for scan in listed[:30]]
    if len(listed) > 30:
        lines.append(f"  and {len(listed) - 30} more; `tomolens info` lists them all")
    raise TomolensError("\n".join([f"{problem} Choose one by its number, with --series:", *lines]))
