"""LIDC-IDRI's XML: what each of four radiologists marked (Armato et al., Med Phys 38:915, 2011)."""

import hashlib
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from os import PathLike
from typing import IO, Literal
from xml.etree import ElementTree
from xml.etree.ElementTree import Element

import numpy as np

from tomolens.core.arrays import Array
from tomolens.core.errors import TomolensError
from tomolens.core.geometry import Geometry
from tomolens.core.regions import Region, ball_diameter_mm
from tomolens.core.scan import Scan
from tomolens.io.entries import READ_ERRORS, Entry
from tomolens.io.names import expand_path
from tomolens.io.sources import frames_of


@dataclass(frozen=True, eq=False)
class ReaderMark:
    """One reader's mark. Only a nodule, which is one of 3 mm or more, has a size and a region.

    Attributes:
        reader: From 0, in the file's order, which is not the same person from scan to scan.
        position_mm: Its centre, LPS.
        diameter_mm: Of the ball with its volume.
    """

    reader: int
    kind: Literal["nodule", "small-nodule", "non-nodule"]
    position_mm: tuple[float, float, float]
    diameter_mm: float | None = None
    region: Region | None = None


def lidc_series_uid(file: Entry) -> str | None:
    """The CT series that an XML file is about, from its first lines. None for a radiograph's or any other."""
    with _open_xml(file) as stream:
        events = ElementTree.iterparse(stream, ("start", "end"))
        try:
            if _name(next(events)[1]) != "lidcreadmessage":
                return None
        except ElementTree.ParseError:
            return None
        for event, element in events:
            if event == "end" and _name(element) == "seriesinstanceuid":
                return (element.text or "").strip()
    return None


def lidc_digest(file: Entry) -> str:
    """Equal for files that hold the same marks, whatever their message headers say."""
    with _open_xml(file) as stream:
        root = ElementTree.parse(stream).getroot()
    marks = [*root.iterfind(".//{*}roi"), *root.iterfind(".//{*}nonNodule")]
    return hashlib.sha256(repr([" ".join(mark.itertext()).split() for mark in marks]).encode()).hexdigest()


def read_lidc(xml_path: str | PathLike[str] | Entry, scan: Scan) -> list[ReaderMark]:
    """Every reader's marks on `scan`, which is the DICOM series that they were made on."""
    file = xml_path if isinstance(xml_path, Entry) else Entry(str(xml_path), str(expand_path(xml_path)))
    frames = frames_of(scan)
    uid = lidc_series_uid(file)
    if uid is None:
        raise TomolensError(f"{file.name} is not LIDC-IDRI's XML for a CT scan.")
    if frames and uid != frames[0].series.uid:
        raise TomolensError(f"{file.name} is about another series than this scan.")
    slices = _Slices(scan.geometry, {frame.sop_uid: frame.position_mm[2] for frame in frames})
    with _open_xml(file) as stream:
        marks = []
        for reader, session in enumerate(ElementTree.parse(stream).iterfind("{*}readingSession")):
            for nodule in session.iterfind("{*}unblindedReadNodule"):
                rois = nodule.findall("{*}roi")
                if any(len(roi.findall("{*}edgeMap")) > 1 for roi in rois):
                    marks.append(_nodule(reader, rois, slices))
                elif rois:
                    marks += _point(reader, "small-nodule", rois, slices)
            for other in session.iterfind("{*}nonNodule"):
                marks += _point(reader, "non-nodule", [other], slices)
    return marks


@contextmanager
def _open_xml(file: Entry) -> Iterator[IO[bytes]]:
    try:
        with file.open() as stream:
            yield stream
    except (ElementTree.ParseError, ValueError, *READ_ERRORS) as error:
        raise TomolensError(f"{file.name} cannot be read as LIDC-IDRI's XML: {error}.") from error


def _name(element: Element) -> str:
    return element.tag.rpartition("}")[2].lower()


class _OffScanError(ValueError):
    """A mark lies where the scan has no voxel."""


@dataclass(frozen=True)
class _Slices:
    """Finds a mark's slice by its instance UID, or else by its height."""

    geometry: Geometry
    heights_mm: dict[str, float]

    def voxels(self, mark: Element) -> Array:
        """(points, 3) indices of a contour's points, or of a lone point."""
        height_mm = self.heights_mm.get(mark.findtext("{*}imageSOP_UID", "").strip())
        if height_mm is None:
            height_mm = float(mark.findtext("{*}imageZposition", ""))
        off_mm = np.abs(self.geometry.positions_mm[:, 2] - height_mm)
        if not off_mm.min() <= self.geometry.spacing_mm[0] / 2:
            raise _OffScanError(f"it marks a slice at z = {height_mm:g} mm, which the scan lacks")
        rows, columns = ([int(at.text or "") for at in mark.iterfind(f"*/{{*}}{axis}Coord")] for axis in "yx")
        points = np.array([[off_mm.argmin()] * len(rows), rows, columns], int).T
        if not len(points) or points.min() < 0 or (points >= self.geometry.shape).any():
            raise _OffScanError("it marks a place outside the scan")
        return points

    def centre_mm(self, voxels: Array) -> tuple[float, float, float]:
        x, y, z = self.geometry.to_patient(voxels).mean(0).tolist()
        return x, y, z


def _point(
    reader: int, kind: Literal["small-nodule", "non-nodule"], places: list[Element], slices: _Slices
) -> list[ReaderMark]:
    """Nothing for a click that missed the scan, as the collection has."""
    try:
        return [ReaderMark(reader, kind, slices.centre_mm(np.concatenate([*map(slices.voxels, places)])))]
    except _OffScanError:
        return []


def _nodule(reader: int, rois: list[Element], slices: _Slices) -> ReaderMark:
    from skimage.draw import polygon

    contours = [slices.voxels(roi) for roi in rois]
    points = np.concatenate(contours)
    corner = points.min(0)
    enclosed, holes, lines = np.zeros((3, *(np.ptp(points, axis=0) + 1)), bool)
    for roi, contour in zip(rois, contours, strict=True):
        plane, rows, columns = (contour - corner).T
        is_hole = roi.findtext("{*}inclusion", "").strip().upper() == "FALSE"
        (holes if is_hole else enclosed)[plane[0]][polygon(rows, columns)] = True
        lines[plane, rows, columns] = True
    # Readers drew on the first pixels outside a nodule, so the line itself is no part of it.
    inside = enclosed & ~holes & ~lines
    region = Region.around(inside if inside.any() else lines, corner)
    centre = slices.centre_mm(region.indices)
    return ReaderMark(reader, "nodule", centre, ball_diameter_mm(region, slices.geometry), region)
