"""The Lung-RADS v2022 category (American College of Radiology) that follows from size, type and growth."""

from bisect import bisect_right
from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

from tomolens.core.findings import Detection, Finding
from tomolens.tasks.nodules.types import CALCIFIED, GROUND_GLASS, PART_SOLID

CATEGORIES = ("0", "1", "2", "3", "4A", "4B")
# The key under which the nodule detector records, in its assessment, whether it missed part of them.
PARTIAL_COVERAGE = "partial_coverage"
CAVEAT = (
    "It is a suggestion for research, which takes every finding to be a nodule. Margins, fat, airway and "
    "juxtapleural nodules, cysts, infection and the features of 4X are not judged."
)

_GROWTH_MM = 1.5
_SMALLEST_PART_SOLID_MM, _LARGE_GROUND_GLASS_MM = 6.0, 30.0
# A stable nodule steps down after 3 or 6 months. A visit may come two weeks early.
_STEPS_DOWN = {"4A": ("3", 3, 77), "3": ("2", 6, 168)}


class Rating(NamedTuple):
    category: str
    rule: str


class _Scale(NamedTuple):
    """Each of `bounds_mm` is the least size of the next category."""

    subject: str
    bounds_mm: tuple[float, ...]
    categories: tuple[str, ...]

    def rate(self, size_mm: float) -> Rating:
        at = bisect_right(self.bounds_mm, size_mm)
        if at == 0:
            span = f"under {self.bounds_mm[0]:g} mm"
        elif at == len(self.bounds_mm):
            span = f"of {self.bounds_mm[-1]:g} mm or more"
        else:
            span = f"of {self.bounds_mm[at - 1]:g} to under {self.bounds_mm[at]:g} mm"
        return Rating(self.categories[at], f"{self.subject} {span}")


_SOLID = _Scale("solid nodule", (6, 8, 15), ("2", "3", "4A", "4B"))
_NEW_SOLID = _Scale("new solid nodule", (4, 6, 8), ("2", "3", "4A", "4B"))
_GROWING_SOLID = _Scale("growing solid nodule", (8,), ("4A", "4B"))
_CORE = _Scale("part-solid nodule with a solid part", (6, 8), ("3", "4A", "4B"))
_GROWING_CORE = _Scale("part-solid nodule with a new or growing solid part", (4,), ("4A", "4B"))
_GROUND_GLASS = _Scale("ground-glass nodule", (_LARGE_GROUND_GLASS_MM,), ("2", "3"))


def with_lung_rads(detection: Detection) -> Detection:
    """Each finding with its category, and the scan with its own if its lungs were searched."""
    ratings = [_rate_in(detection, finding) for finding in detection.findings]
    findings = tuple(
        replace(finding, lung_rads=category, lung_rads_rule=rule)
        for finding, (category, rule) in zip(detection.findings, ratings, strict=True)
    )
    if PARTIAL_COVERAGE not in detection.assessment:
        sentence = (
            "The lungs were not searched, so only the measured nodules have a Lung-RADS v2022 category."
        )
        return replace(detection, findings=findings, conclusions=(f"{sentence} {CAVEAT}",))
    category, rule = rate_scan(findings, detection.assessment[PARTIAL_COVERAGE])
    return replace(
        detection,
        findings=findings,
        assessment={**detection.assessment, "lung_rads": category, "lung_rads_rule": rule},
        conclusions=(f"Lung-RADS v2022 category {category}: {rule}. {CAVEAT}",),
    )


def rate_nodule(
    finding: Finding, earlier: Finding | None = None, days: float | None = None, new: bool = False
) -> Rating:
    """A nodule's category, and the rule that gave it.

    Args:
        finding: Its `type`, `mean_diameter_mm` and `solid_diameter_mm` are read, to a tenth of a millimetre.
        earlier: The same nodule at the last visit. Without it, and without `new`, this is a baseline scan.
        days: Since that visit. If they are not known, a stable nodule keeps its category.
        new: Whether the last visit showed that it was not there.

    Example:
        `rate_nodule(finding)` for a solid nodule of 7 mm is `("3", "solid nodule of 6 to under 8 mm")`.
    """
    size_mm, solid_mm = _sizes_mm(finding)
    if finding.type == CALCIFIED:
        return Rating("1", "calcified nodule")
    by_size = _by_size(finding)
    if new:
        if finding.type == PART_SOLID:
            small = Rating("3", f"new part-solid nodule under {_SMALLEST_PART_SOLID_MM:g} mm")
            return small if size_mm < _SMALLEST_PART_SOLID_MM else _GROWING_CORE.rate(solid_mm)
        return by_size if finding.type == GROUND_GLASS else _NEW_SOLID.rate(size_mm)
    if earlier is None:
        return by_size

    size_before_mm, solid_before_mm = _sizes_mm(earlier)
    grew = round(size_mm - size_before_mm, 1) > _GROWTH_MM
    solid_grew = round(solid_mm - solid_before_mm, 1) > _GROWTH_MM
    if finding.type == PART_SOLID:
        if solid_grew or earlier.type == GROUND_GLASS:
            return _GROWING_CORE.rate(solid_mm)
    elif finding.type != GROUND_GLASS and (grew or earlier.type == GROUND_GLASS):
        return _GROWING_SOLID.rate(size_mm)
    # Crossing a bound counts, even by less than the definition of growth.
    if grew or _rank(by_size.category) > _rank(_by_size(earlier).category):
        return by_size
    return _stable(finding, earlier.lung_rads or _by_size(earlier).category, days)


def rate_scan(findings: Sequence[Finding], partial_coverage: bool = False) -> Rating:
    """The category of the most suspicious of the rated findings, or 0 if part of the lungs was not seen."""
    worst = max(findings, key=lambda one: _rank(one.lung_rads or "0"), default=None)
    if partial_coverage:
        seen = f"; in the rest, nodule {worst.label} is category {worst.lung_rads}" if worst else ""
        return Rating("0", f"part of the lungs could not be assessed{seen}")
    if worst is None:
        return Rating("1", "no nodule was found")
    return Rating(worst.lung_rads or "0", f"nodule {worst.label}, a {worst.lung_rads_rule}")


def _rate_in(detection: Detection, finding: Finding) -> Rating:
    change = finding.change
    if change is None or detection.follow_up is None or change.status == "not covered":
        return rate_nodule(finding)
    earlier = next(
        (one for one in detection.follow_up.prior.findings if one.label == change.prior_label), None
    )
    return rate_nodule(finding, earlier, change.days, new=change.status == "new")


def _by_size(finding: Finding) -> Rating:
    size_mm, solid_mm = _sizes_mm(finding)
    if finding.type == PART_SOLID:
        small = Rating("2", f"part-solid nodule under {_SMALLEST_PART_SOLID_MM:g} mm")
        return small if size_mm < _SMALLEST_PART_SOLID_MM else _CORE.rate(solid_mm)
    return (_GROUND_GLASS if finding.type == GROUND_GLASS else _SOLID).rate(size_mm)


def _stable(finding: Finding, before: str, days: float | None) -> Rating:
    if finding.type == GROUND_GLASS:
        return Rating("2", "stable ground-glass nodule")
    if before in _STEPS_DOWN:
        lower, months, least_days = _STEPS_DOWN[before]
        if days is not None and days >= least_days:
            return Rating(lower, f"category {before} nodule that has not grown in {months} months")
    # Only calcium earns category 1.
    category = max(before, "2", key=_rank)
    return Rating(category, f"category {category} nodule that has not grown")


def _sizes_mm(finding: Finding) -> tuple[float, float]:
    """Its mean diameter and that of its solid part. A solid part that was not measured is the whole."""
    size_mm = finding.mean_diameter_mm or finding.diameter_mm
    solid_mm = size_mm if finding.solid_diameter_mm is None else finding.solid_diameter_mm
    return round(size_mm, 1), round(solid_mm, 1)


def _rank(category: str) -> int:
    return CATEGORIES.index(category)
