"""A full result from what a reader gives: a review, a mask or points."""

from dataclasses import dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from tomolens.tasks.anatomy import AnatomyOption
from tomolens.tasks.base import FindingsJob, Option

if TYPE_CHECKING:
    from tomolens.core.findings import Detection
    from tomolens.core.scan import Scan


@dataclass(frozen=True)
class Measure(FindingsJob):
    """Measure the lesions of a review, a mask or a list of points, and write a full result."""

    runs_alone = False

    review: Annotated[
        Path | None, Option("FILE", "A review.json from the viewer or from a report.", one_scan=True)
    ] = None
    mask: Annotated[
        Path | None, Option("MASK", "Outlines as NIfTI, NRRD, DICOM SEG or RTSTRUCT.", one_scan=True)
    ] = None
    points: Annotated[
        Path | None,
        Option("CSV", "Lesions to outline: x, y, z in LPS mm, and optionally diameter_mm.", one_scan=True),
    ] = None
    kind: Annotated[
        str | None, Option("KIND", "What the mask or the points show: nodule or bone.", one_scan=True)
    ] = None
    segment: Annotated[
        tuple[str, ...], Option("NAME", "Measure only the mask's segment of this name.", one_scan=True)
    ] = ()
    result: Annotated[
        Path | None,
        Option("DIR", "The result that the mask corrects.  [default: the one that holds it]", one_scan=True),
    ] = None
    anatomy: AnatomyOption = None

    def __call__(self, scan: "Scan") -> "Detection":
        from tomolens.io.results.visits import without_kept_notes
        from tomolens.tasks.detection.review import NOT_COMPARED
        from tomolens.tasks.measure.inference import measure

        found = measure(
            scan,
            self.mask,
            self.kind,
            review=self.review,
            points=self.points,
            segment=self.segment,
            result=self.result,
            anatomy=self.anatomy,
        )
        if self.prior is None:
            return found
        found = without_kept_notes(found)
        return replace(found, notes=tuple(note for note in found.notes if note != NOT_COMPARED))
