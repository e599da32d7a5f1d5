"""Which lesions of two aligned visits are the same."""

import math
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field, replace
from typing import Literal

import numpy as np
from scipy.optimize import linear_sum_assignment

from tomolens.core.arrays import Array
from tomolens.core.change import Position, Volume
from tomolens.core.errors import TomolensError
from tomolens.core.findings import Detection, Finding, Lesion, Proposal
from tomolens.core.regions import Region
from tomolens.tasks.base import DetectorJob
from tomolens.tasks.detection.measuring import measure_lesions
from tomolens.tasks.detection.second_look import Place

# Two findings can be one if their centres are no further apart than this, beyond the larger one's radius.
_SLACK_MM = 6.0
# A lesion with this share of its voxels in another is part of it.
_PART = 0.3


class Visit:
    """One visit's lesions by label, to which a second look adds.

    Args:
        job: Outlines lesions in its scan.
        carry: Maps its LPS points to the other visit's.
    """

    def __init__(self, detection: Detection, job: DetectorJob, carry: Callable[[Array], Array]) -> None:
        self.detection, self.job, self.carry = detection, job, carry
        self.findings = {finding.label: finding for finding in detection.findings}
        self.regions = dict(zip(self.findings, detection.regions, strict=True))
        self.uncounted = {lesion.finding.label: lesion for lesion in detection.uncounted}
        self.added: set[int] = set()

    def place(self, label: int, other: "Visit") -> Place:
        return Place(self.detection.scan, self.regions[label], other.detection, self.carry)

    def volume(self, labels: Iterable[int]) -> Volume:
        """Of these findings together."""
        findings = [self.findings[label] for label in labels]
        return Volume(sum(one.volume_mm3 for one in findings), sum(map(self._uncertainty_mm3, findings)))

    def contrast_kept(self, labels: list[int], other: "Visit") -> float:
        """The share of these findings' contrast that the other scan shows."""
        shares = [self.place(label, other).contrast_kept for label in labels]
        return float(np.average(shares, weights=[self.findings[label].volume_mm3 for label in labels]))

    def rejected_at(self, place: Place) -> bool:
        """Whether a reader rejected a finding there."""
        return any(
            finding.review_status == "rejected" and _is_near(finding, place.centre_mm)
            for finding, _ in self.uncounted.values()
        )

    def holder(self, share: Callable[[Region], float]) -> int | None:
        """The finding that holds most of something, if any holds a fair part."""
        shares = {label: share(region) for label, region in self.regions.items()}
        return max(shares, key=shares.__getitem__) if max(shares.values(), default=0) >= _PART else None

    def add(self, proposal: Proposal) -> int:
        """Count an outline as a finding, and return its label, which is that of any faint candidate there."""
        scan, free = self.detection.scan, proposal.region.inside.copy()
        for region in self.regions.values():
            free &= ~proposal.region.shared_with(region)
        if free.sum() < proposal.region.size:
            proposal = self.job.describe(scan, Region.around(free, proposal.region.corner))
        label = max((*self.findings, *self.uncounted), default=0) + 1
        finding = replace(
            measure_lesions(scan, self.detection.lesion, {label: proposal})[0].finding, score=None
        )
        for faint, _ in self.uncounted.values():
            if faint.review_status is None and _is_near(finding, faint.position_mm):
                finding = replace(finding, label=faint.label, score=faint.score)
                del self.uncounted[faint.label]
                break
        self.findings[finding.label], self.regions[finding.label] = finding, proposal.region
        self.added.add(finding.label)
        return finding.label

    def lesions(self) -> list[Lesion]:
        return [Lesion(finding, self.regions[label]) for label, finding in self.findings.items()]

    def _uncertainty_mm3(self, finding: Finding) -> float:
        """Where a detector states none: as if each diameter could be out by half a voxel."""
        if finding.volume_uncertainty_mm3 is not None:
            return finding.volume_uncertainty_mm3
        geometry = self.detection.scan.geometry
        errors_mm = np.array([geometry.coarsest_mm, *geometry.pixel_mm]) / 2
        return float(finding.volume_mm3 * np.linalg.norm(errors_mm) / (2 * _radius_mm(finding)))


@dataclass
class Match:
    """The labels of one lesion at each visit: several if it was outlined in pieces, the main one first."""

    later: list[int] = field(default_factory=list)
    earlier: list[int] = field(default_factory=list)
    by: Literal["position", "second look", "reader"] = "position"


def match_lesions(later: Visit, earlier: Visit, ignored: set[int]) -> list[Match]:
    """A reader's matches, then findings at the same place, then what a second look adds to either visit.

    Args:
        ignored: Earlier labels that may be matched, but are not looked for at the later visit.
    """
    matches: list[Match] = []
    for label, finding in later.findings.items():
        if finding.prior_match and finding.prior_match != "new":
            partner = _finding_at(earlier, finding.prior_match, label)
            _join(matches, label, partner, "reader")
    decided = {label for label, finding in later.findings.items() if finding.prior_match}
    taken = {label for match in matches for label in match.earlier}
    matches += _by_position(
        later, sorted(later.findings.keys() - decided), earlier, sorted(earlier.findings.keys() - taken)
    )
    for label in sorted(later.findings.keys() - decided):
        is_matched = any(label in match.later for match in matches)
        if not is_matched and (partner_now := _look_again(later, label, earlier)):
            _join(matches, label, partner_now, "second look")
    for label in sorted(earlier.findings.keys() - ignored):
        if any(label in match.earlier for match in matches) or later.rejected_at(earlier.place(label, later)):
            continue
        if (partner_now := _look_again(earlier, label, later)) and partner_now not in decided:
            _join(matches, partner_now, label, "second look")
    return matches


def _by_position(later: Visit, labels: list[int], earlier: Visit, prior_labels: list[int]) -> list[Match]:
    """The pairs with the least sum of squared distances, so that neighbours are not swapped."""
    if not (labels and prior_labels):
        return []
    now, before = [later.findings[label] for label in labels], [earlier.findings[k] for k in prior_labels]
    places_mm = later.carry(np.array([one.position_mm for one in now]))
    apart_mm = np.linalg.norm(places_mm[:, None] - [one.position_mm for one in before], axis=2)
    furthest_mm = np.maximum.outer([*map(_radius_mm, now)], [*map(_radius_mm, before)]) + _SLACK_MM
    costs = np.minimum(apart_mm / furthest_mm, 1) ** 2
    pairs = zip(*linear_sum_assignment(costs), strict=True)
    return [Match([labels[row]], [prior_labels[column]]) for row, column in pairs if costs[row, column] < 1]


def _look_again(visit: Visit, label: int, other: Visit) -> int | None:
    """The label at the other visit of a finding that has no match yet. It is outlined there if need be."""
    place = visit.place(label, other)
    if holder := other.holder(place.share_within):
        return holder
    if not place.is_covered or not (found := place.look(other.job)):
        return None
    return other.holder(found.region.overlap) or other.add(found)


def _finding_at(visit: Visit, position_mm: Position, label: int) -> int:
    """The finding at a reader's point, which is outlined if there is none. `label` is for the messages."""
    scan = visit.detection.scan
    voxel = np.rint(scan.geometry.to_index(position_mm)).astype(int)
    if (voxel < 0).any() or (voxel >= scan.geometry.shape).any():
        raise TomolensError(
            f"The match of No. {label} lies outside the earlier scan. Positions are LPS, in mm."
        )
    if holder := visit.holder(Region.around(np.ones((1, 1, 1), bool), voxel).overlap):
        return holder
    try:
        found = visit.job.outline(scan, position_mm)
    except TomolensError as error:
        raise TomolensError(f"The match of No. {label} cannot be outlined. {error}") from error
    return visit.holder(found.region.overlap) or visit.add(found)


def _join(matches: list[Match], label: int, prior_label: int, by: Literal["second look", "reader"]) -> None:
    for match in matches:
        if label in match.later or prior_label in match.earlier:
            match.later += [label] * (label not in match.later)
            match.earlier += [prior_label] * (prior_label not in match.earlier)
            return
    matches.append(Match([label], [prior_label], by))


def _radius_mm(finding: Finding) -> float:
    """Of the ball with its volume; 0 for a point."""
    return float(np.nan_to_num(np.cbrt(3 / (4 * np.pi) * finding.volume_mm3)))


def _is_near(finding: Finding, position_mm: Position) -> bool:
    return math.dist(finding.position_mm, position_mm) <= _radius_mm(finding) + _SLACK_MM / 2
