"""The number under which a user's viewer shows a slice of the source."""

import numpy as np
from numpy.typing import ArrayLike

from tomolens.core.resample import axial_axis
from tomolens.core.scan import Scan
from tomolens.io.sources import Source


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
