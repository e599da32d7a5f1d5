"""When a scan was made. Dates identify people, so they are compared and never written to a report."""

from datetime import date

from tomolens.core.scan import Scan
from tomolens.io.dicom.origin import Origin
from tomolens.io.sources import frames_of


def scan_date(scan: Scan) -> date | None:
    """The day of a DICOM scan's study. None for an image file, or if the header has no valid date.

    Anonymisers shift the study's date, and do not always shift the others with it, so only that one is read.
    """
    if not frames_of(scan):
        return None
    try:
        return date.fromisoformat(Origin(scan).first.text("StudyDate").replace(".", ""))
    except ValueError:
        return None
