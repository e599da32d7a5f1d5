"""What the reader keeps in `Scan.source` for the writers, and the numbers of the source's slices."""

from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np
from numpy.typing import ArrayLike

from tomolens.core.geometry import Geometry
from tomolens.core.resample import axial_axis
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


class Numbering:
    """Numbers the slices of the files that `scan` came from, whatever grid it has by now.

    Attributes:
        meaning: Completes "Slice is ...".
    """

    def __init__(self, scan: Scan) -> None:
        source = scan.source if isinstance(scan.source, Source) else None
        self._geometry = source.geometry if source else scan.geometry
        self._frames = source.frames if source else ()
        self._axis = 0 if self._frames else axial_axis(self._geometry)
        self._numbers = list(range(1, self._geometry.shape[self._axis] + 1))
        instances = [int(frame.order[0]) for frame in self._frames]
        if not self._frames:
            self.meaning = "the axial slice's place in the image, counted from 1"
        elif any(frame.encoding.frame_count > 1 for frame in self._frames):
            self._numbers = [frame.index + 1 for frame in self._frames]
            self.meaning = "the frame number in the multi-frame DICOM image"
        elif len(set(instances)) == len(instances):
            self._numbers = instances
            self.meaning = "the DICOM Instance Number"
        else:
            normal = self._geometry.normal
            along = int(np.abs(normal).argmax())
            start = (("right", "left"), ("front", "back"), ("feet", "head"))[along][int(normal[along] < 0)]
            self.meaning = f"counted from 1 at the patient's {start}, as the Instance Numbers are not unique"

    def at(self, position_mm: ArrayLike) -> tuple[int, str | None]:
        """The number of the slice nearest an LPS point, and its SOP Instance UID if it has one."""
        place = self._geometry.to_index(position_mm)[self._axis]
        index = int(np.clip(round(place), 0, len(self._numbers) - 1))
        return self._numbers[index], (self._frames[index].sop_uid or None) if self._frames else None
