"""Finished images, ours or a vendor's, scored against a reference."""

from collections.abc import Mapping

from tomolens.core.errors import TomolensError
from tomolens.core.planes import as_acquired
from tomolens.core.scan import Scan
from tomolens.core.units import require_hu
from tomolens.datasets.pairs import align
from tomolens.metrics.conventions import RED_CNN, Convention
from tomolens.studies.comparison import REFERENCE, Case, Comparison, Method, Placement, compare_methods


def compare_scans(
    reference: Scan,
    others: Mapping[str, Scan],
    convention: Convention = RED_CNN,
    placement: Placement | None = None,
) -> Comparison:
    """Score each named scan, matched to the reference by position. One that does not line up is refused."""
    reference = as_acquired(reference)
    _lined_up(REFERENCE, reference, reference)
    methods = {name: _giving(_lined_up(name, scan, reference)) for name, scan in others.items()}
    return compare_methods([Case("1", "the scan", reference, reference)], methods, convention, placement, 0)


def _lined_up(name: str, scan: Scan, reference: Scan) -> Scan:
    try:
        require_hu(scan)
        return align(reference, scan)[1]
    except TomolensError as error:
        raise TomolensError(f"{name}: {error}") from error


def _giving(scan: Scan) -> Method:
    return lambda _: scan
