"""When a scan was made, and whether two scans can be visits of one patient.

Dates identify people, so they are compared here and appear in no message or report.
"""

import math
from datetime import date
from os import PathLike

from tomolens.core.errors import TomolensError
from tomolens.core.scan import Scan
from tomolens.io.dicom.origin import Origin
from tomolens.io.reading import open_scan
from tomolens.io.scan_code import patient_key
from tomolens.io.sources import frames_of

_LONGEST_DAYS = 36_500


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


def open_prior(prior: Scan | str | PathLike[str], series: str | None = None) -> Scan:
    """The earlier scan. An error says that it is about that one."""
    if isinstance(prior, Scan):
        return prior
    if not isinstance(prior, str | PathLike):
        raise TomolensError(f"`prior` is a Scan or a path, not {type(prior).__name__}.")
    try:
        return open_scan(prior, series)
    except TomolensError as error:
        raise TomolensError(f"In `prior`: {str(error).replace('`series`', '`prior_series`')}") from error


def days_between(prior: Scan, scan: Scan, days: float | None = None) -> tuple[float | None, tuple[str, ...]]:
    """The days from `prior` to `scan`, which are None if unknown, and any notes on them.

    Args:
        days: The user's own count, which outranks the dates, since an anonymiser may have changed those.

    Raises:
        TomolensError: The patient IDs differ, the prior is the later scan, or `days` is no count of days.
    """
    keys = patient_key(prior), patient_key(scan)
    if all(keys) and keys[0] != keys[1]:
        raise TomolensError("The scan and `prior` have different patient IDs, so they are not compared.")
    first, second = scan_date(prior), scan_date(scan)
    dated = (second - first).days if first and second else None
    if days is not None:
        if not 0 < days <= _LONGEST_DAYS:
            raise TomolensError(f"`days` must be above 0 and at most {_LONGEST_DAYS:,}, not {days:g}.")
        if dated and not math.isclose(dated, days, abs_tol=1):
            return days, (f"The scans' dates give {dated:,} days, but the {days:g} given were used.",)
        return days, ()
    if dated and dated < 0:
        raise TomolensError(
            f"By their dates, `prior` was made {-dated:,} days after the scan. Swap the two, or give `days` "
            "if the dates are not the true ones."
        )
    if not dated:
        cause = "The scans do not both have a date" if dated is None else "The scans have the same date"
        return None, (f"{cause}, and the days between them were not given, so there are no doubling times.",)
    return dated, ()
