"""Findings from a mask that a reader drew, or corrected in another program."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace
from itertools import count

import numpy as np

from tomolens.core.errors import TomolensError, several
from tomolens.core.findings import Detection, Lesion, Mask
from tomolens.core.regions import Region, pieces
from tomolens.io.results.review import Decision, Review, result_code
from tomolens.io.results.snapshot import MOST_LABELS
from tomolens.tasks.base import DetectorJob
from tomolens.tasks.detection.measuring import measure_lesions
from tomolens.tasks.detection.review import Reviewer, with_edit, with_lesions

MOST_LESIONS = 1000
_LARGEST_LESION_ML = 5000
# Of the smaller one's voxels: an outline that shares less with a finding is a neighbour, not a correction.
_LEAST_OVERLAP = 0.25


def apply_corrections(
    detection: Detection, mask: Mask | None, review: Review | None, job: DetectorJob | None = None
) -> Detection:
    """The result after a corrected mask, a review, or both. Where they disagree, the mask holds."""
    reviewer = Reviewer(detection, job)
    if mask is None:
        return reviewer.apply(review) if review else detection
    if review is None:
        return reviewer.job.assess(_from_mask(reviewer, mask, ()))
    reviewer.check(review)
    corrected = _from_mask(reviewer, mask, review.decisions)
    before = {finding.label: (finding, region) for finding, region in detection.lesions}
    after = {finding.label: (finding, region) for finding, region in corrected.lesions}

    def unless_corrected(decision: Decision) -> Decision:
        if decision.added or after[decision.label][0] is before[decision.label][0]:
            return decision
        return decision.model_copy(update={"status": None, "grow_mm": 0.0})

    rest = {"result_code": result_code(corrected), "decisions": (*map(unless_corrected, review.decisions),)}
    return replace(Reviewer(corrected, job).apply(review.model_copy(update=rest)), reviewed=True)


def _from_mask(reviewer: Reviewer, mask: Mask, decisions: Sequence[Decision]) -> Detection:
    """Findings are recognised by their voxels, since other programs renumber the labels."""
    detection = reviewer.detection
    earlier = {lesion.finding.label: lesion for lesion in detection.lesions}
    counted_before = {finding.label for finding in detection.findings}
    drawn = _pieces(mask)
    matched, new = _match(drawn, detection)
    counted, uncounted = [], []
    for label, (finding, region) in earlier.items():
        if (outline := matched.get(label)) is None:
            erased = replace(finding, review_status="rejected") if label in counted_before else finding
            uncounted.append(Lesion(erased, region))
        elif region and region.dice(outline) == 1:
            kept = finding if label in counted_before else replace(finding, review_status="accepted")
            counted.append(Lesion(kept, region))
        else:
            redrawn = replace(with_edit(finding, "outline"), review_status="accepted")
            counted.append(reviewer.redraw(redrawn, outline))

    values, notes = [value for value, _ in new], []
    if earlier or decisions or len(set(values)) < len(values):
        in_use = [*earlier, *(decision.label for decision in decisions)]
        labels = [label for label, _ in zip(count(max(in_use, default=0) + 1), new, strict=False)]
    else:
        labels = values
    if split := sum(values.count(value) > 1 for value in set(values)):
        notes.append(f"The mask has {several(split, 'label')} in several pieces. Each piece is a finding.")
    scan = detection.scan
    proposals = {
        label: reviewer.job.describe(scan, region) for label, (_, region) in zip(labels, new, strict=True)
    }
    for finding, region in measure_lesions(scan, detection.lesion, proposals):
        counted.append(
            Lesion(replace(finding, score=None, review_status="accepted", edits=("added",)), region)
        )
    return replace(with_lesions(detection, counted, uncounted, notes), reviewed=True)


def _pieces(mask: Mask) -> list[tuple[int, Region]]:
    """Each connected piece of each label, with that label."""
    labels = mask.labels
    if labels.min() < 0 or labels.max() > MOST_LABELS or (labels.dtype.kind == "f" and (labels % 1).any()):
        raise TomolensError(f"The mask must hold whole numbers from 0 to {MOST_LABELS:,}.")
    voxel_ml = np.prod(mask.geometry.spacing_mm) / 1000
    drawn = []
    for value, region in replace(mask, labels=labels.astype(np.uint16)).regions.items():
        if (volume_ml := region.size * voxel_ml) > _LARGEST_LESION_ML:
            raise TomolensError(f"Label {value} of the mask covers {volume_ml:,.0f} ml, which is no lesion.")
        drawn += [(value, piece) for piece in pieces(region.inside, region.corner)]
        if len(drawn) > MOST_LESIONS:
            raise TomolensError(f"The mask has over {MOST_LESIONS:,} separate pieces, too many to measure.")
    return drawn


def _match(
    drawn: Sequence[tuple[int, Region]], detection: Detection
) -> tuple[dict[int, Region], list[tuple[int, Region]]]:
    """The outline that each earlier lesion now has, by its label; and the pieces that are new."""
    earlier = {finding.label: region for finding, region in detection.lesions if region}
    counted = {finding.label for finding in detection.findings}
    # The pieces that share a value and a lesion stay together, since a finding need not be connected.
    groups: dict[int, dict[int, list[Region]]] = defaultdict(lambda: defaultdict(list))
    new = []
    for value, piece in drawn:
        near = [label for label, region in earlier.items() if piece.overlap(region) >= _LEAST_OVERLAP]
        if near:
            best = max(near, key=lambda label: (label in counted, piece.dice(earlier[label])))
            groups[best][value].append(piece)
        else:
            new.append((value, piece))
    matched = {}
    for label, by_value in groups.items():
        joined = {value: _union(parts) for value, parts in by_value.items()}
        matched[label] = joined.pop(max(joined, key=lambda value: joined[value].dice(earlier[label])))
        new += joined.items()
    return matched, new


def _union(parts: Sequence[Region]) -> Region:
    indices = np.concatenate([part.indices for part in parts])
    corner = indices.min(axis=0)
    inside = np.zeros(np.ptp(indices, axis=0) + 1, bool)
    inside[tuple((indices - corner).T)] = True
    return Region.around(inside, corner)
