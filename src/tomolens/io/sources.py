"""What the reader keeps in `Scan.source` for the writers."""

from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING

from tomolens.core.geometry import Geometry
from tomolens.core.scan import Scan
from tomolens.io.entries import Entry
from tomolens.io.images.provenance import Forms

if TYPE_CHECKING:
    from tomolens.io.dicom.frames import Frame


@dataclass(frozen=True, eq=False, repr=False)
class Source:
    """Where a scan came from.

    Attributes:
        path: The input as it was given, made absolute.
        geometry: The scan's geometry as read.
        frames: For DICOM, the slices in the order of `geometry`. Headers are read again to be written.
        files: Those that it was read from, in the order of its slices.
        forms: For a NIfTI file whose sform and qform differ, what relates them.
    """

    path: Path
    geometry: Geometry
    frames: "tuple[Frame, ...]" = ()
    files: tuple[Entry, ...] = ()
    forms: Forms | None = None

    def has_grid(self, geometry: Geometry) -> bool:
        """Whether `geometry` is the source's, perhaps with rounded positions evened out."""
        own = self.geometry
        return own.matches(geometry, 1e-3) or (
            own.is_regular
            and Geometry.from_affine(own.shape, own.affine, space="LPS").matches(geometry, 1e-3)
        )


def frames_of(scan: Scan) -> "tuple[Frame, ...]":
    """The DICOM slices that the scan, or the one that it was derived from, was read from. Perhaps none."""
    return scan.source.frames if isinstance(scan.source, Source) else ()


def files_of(scan: Scan) -> tuple[Entry, ...]:
    """The files that the scan, or the one that it was derived from, was read from. Perhaps none."""
    return scan.source.files if isinstance(scan.source, Source) else ()
