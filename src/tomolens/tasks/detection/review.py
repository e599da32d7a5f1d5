"""Applying a reader's decisions to a result."""

import math
from collections.abc import Sequence
from dataclasses import replace

import numpy as np
from scipy import ndimage

from tomolens.core.change import Position
from tomolens.core.errors import TomolensError
from tomolens.core.findings import Detection, Edit, Finding, Lesion, Point, Proposal
from tomolens.core.geometry import Geometry
from tomolens.core.regions import Region, ball_diameter_mm
from tomolens.io.results.review import Decision, Review, result_code
from tomolens.io.scan_code import scan_code
from tomolens.tasks import detector_for
from tomolens.tasks.base import DetectorJob
from tomolens.tasks.detection.measuring import measure_lesions

# An outline that shares more than this with a finding is that finding again.
_SAME_LESION = 0.5
NOT_COMPARED = (
    "A finding that a reader added or redrew has no change until it is measured with the prior scan."
)
_LASTING = ("score", "tracking_uid", "review_status", "edits", "note", "prior_match")
_PLACE = ("side", "location", "site")


def detector_job(kind: str) -> DetectorJob:
    """The job that outlines, describes and assesses this kind of lesion, with its default settings."""
    job = detector_for(kind).job()
    assert isinstance(job, DetectorJob)
    return job


class Reviewer:
    """Applies reviews to one result. It remembers each outline that it makes, so a second call is quick.

    Args:
        job: Outlines and describes the lesions. By default that of the result's kind.
    """

    def __init__(self, detection: Detection, job: DetectorJob | None = None) -> None:
        self.detection, self.job = detection, job or detector_job(detection.kind)
        self._codes = scan_code(detection.scan), result_code(detection)
        self._outlined: dict[tuple[int, Point], Lesion] = {}
        self._redrawn: dict[tuple[object, ...], Lesion] = {}

    def apply(self, review: Review) -> Detection:
        """The result as the review leaves it. It does not depend on the reviews that were applied before.

        A lesion that cannot be outlined, or that is another finding again, stays uncounted, with a note.

        Raises:
            TomolensError: The review is of another scan or result, or names an unknown label or type.
        """
        self.check(review)
        result, decisions = self.detection, {decision.label: decision for decision in review.decisions}
        stored = {lesion.finding.label: lesion for lesion in result.lesions}
        counted_before = {finding.label for finding in result.findings}
        wanted: list[Lesion] = []
        uncounted: list[Lesion] = []
        notes = []
        for label in sorted(stored.keys() | decisions.keys()):
            decision = decisions.get(label) or Decision(label=label)
            lesion = stored.get(label) or self._add(decision)
            status = decision.status or lesion.finding.review_status
            counts = status == "accepted" or (status is None and label in counted_before)
            try:
                lesion = self._reshape(lesion, decision, counts)
            except TomolensError as error:
                counts = False
                notes.append(f"No. {label} is not counted. {error}")
            lesion = Lesion(_decide(lesion.finding, decision), lesion.region)
            (wanted if counts else uncounted).append(lesion)

        def is_untouched(lesion: Lesion) -> bool:
            return (
                lesion.finding.label in counted_before
                and lesion.region is stored[lesion.finding.label].region
            )

        # The untouched keep all their voxels, and so their measures.
        counted = [lesion for lesion in wanted if is_untouched(lesion)]
        for lesion in wanted:
            if not is_untouched(lesion):
                try:
                    counted.append(self._keep_apart(lesion, counted))
                except TomolensError as error:
                    uncounted.append(lesion)
                    notes.append(f"No. {lesion.finding.label} is not counted. {error}")
        reviewed = result.reviewed or review.finished or bool(decisions)
        return self.job.assess(replace(with_lesions(result, counted, uncounted, notes), reviewed=reviewed))

    def check(self, review: Review) -> None:
        """Refuse a review that is not about this result."""
        if review.scan != self._codes[0]:
            raise TomolensError(
                f"The review is of another scan: its code is {review.scan}, not {self._codes[0]}."
            )
        if (review.kind, review.result_code) != (self.detection.kind, self._codes[1]):
            raise TomolensError("The review is of another result for this scan, which had other findings.")
        labels, types = {one.label for one, _ in self.detection.lesions}, self.detection.lesion.types
        for decision in review.decisions:
            if decision.added and decision.label in labels:
                raise TomolensError(f"The review adds a lesion as No. {decision.label}, which is in use.")
            if not decision.added and decision.label not in labels:
                raise TomolensError(f"The review names No. {decision.label}, which the result lacks.")
            if decision.type and decision.type not in types:
                raise TomolensError(f"A type is one of {', '.join(types)}, not '{decision.type}'.")

    def _add(self, decision: Decision) -> Lesion:
        assert decision.added
        point = Point(decision.added.position_mm, None, decision.added.diameter_mm)
        ((finding, _),) = measure_lesions(self.detection.scan, self.detection.lesion, {decision.label: point})
        return Lesion(replace(finding, review_status="accepted", edits=("added",)), None)

    def _reshape(self, lesion: Lesion, decision: Decision, counts: bool) -> Lesion:
        if lesion.region is None and counts:
            lesion = self._outline(lesion.finding)
        if lesion.region is None or not decision.grow_mm:
            return lesion
        region = resize(lesion.region, decision.grow_mm, self.detection.scan.geometry)
        if region.size == lesion.region.size:
            return lesion
        return self.redraw(with_edit(lesion.finding, "outline"), region)

    def _outline(self, finding: Finding) -> Lesion:
        scan = self.detection.scan
        point = Point(
            finding.position_mm, None, None if math.isnan(finding.diameter_mm) else finding.diameter_mm
        )
        if (key := (finding.label, point)) not in self._outlined:
            if not lies_within(point.position_mm, scan.geometry):
                raise TomolensError("Its position lies outside the scan. Positions are LPS, in mm.")
            proposal = self.job.outline(scan, point.position_mm, point.diameter_mm)
            self._outlined[key] = self._measure(finding.label, proposal)
        measured = self._outlined[key]
        # A click's own UID would be the same in any scan with that position.
        return _carry_over(replace(finding, tracking_uid=measured.finding.tracking_uid), measured)

    def redraw(self, finding: Finding, region: Region) -> Lesion:
        """The same lesion with another outline, measured afresh."""
        key = finding.label, region.corner, region.inside.shape, np.packbits(region.inside).tobytes()
        if key not in self._redrawn:
            self._redrawn[key] = self._measure(finding.label, self.job.describe(self.detection.scan, region))
        return _carry_over(finding, self._redrawn[key])

    def _measure(self, label: int, proposal: Proposal) -> Lesion:
        return measure_lesions(self.detection.scan, self.detection.lesion, {label: proposal})[0]

    def _keep_apart(self, lesion: Lesion, others: Sequence[Lesion]) -> Lesion:
        """Without the voxels of the others, so that none is counted twice."""
        region = lesion.region
        assert region
        shared = {one.label: region.shared_with(theirs) for one, theirs in others if theirs}
        taken = np.logical_or.reduce([np.zeros_like(region.inside), *shared.values()])
        if not taken.any():
            return lesion
        if taken.sum() > _SAME_LESION * region.size:
            raise TomolensError(f"Most of it is part of No. {max(shared, key=lambda at: shared[at].sum())}.")
        return self.redraw(lesion.finding, Region.around(region.inside & ~taken, region.corner))


def with_lesions(
    detection: Detection, counted: Sequence[Lesion], uncounted: Sequence[Lesion], notes: Sequence[str] = ()
) -> Detection:
    """The detection with these lesions in place of its own, and more notes."""
    counted, uncounted = (sorted(some, key=lambda one: one.finding.label) for some in (counted, uncounted))
    if any(one.change for one in detection.findings) and not all(one.change for one, _ in counted):
        notes = [*notes, NOT_COMPARED]
    return replace(
        detection,
        findings=tuple(finding for finding, _ in counted),
        regions=tuple(region for _, region in counted if region),
        uncounted=tuple(uncounted),
        notes=tuple(dict.fromkeys((*detection.notes, *notes))),
    )


def lies_within(position_mm: Position, geometry: Geometry) -> bool:
    index = np.rint(geometry.to_index(position_mm))
    return bool(((index >= 0) & (index < geometry.shape)).all())


def with_edit(finding: Finding, edit: Edit) -> Finding:
    return replace(finding, edits=tuple(dict.fromkeys((*finding.edits, edit))))


def _decide(finding: Finding, decision: Decision) -> Finding:
    if decision.type and decision.type != finding.type:
        finding = with_edit(replace(finding, type=decision.type), "type")
    return replace(
        finding,
        review_status=decision.status or finding.review_status,
        note=finding.note if decision.note is None else decision.note,
        prior_match=decision.prior_match or finding.prior_match,
    )


def _carry_over(before: Finding, measured: Lesion) -> Lesion:
    """New measures, with all that does not follow from the outline as it was."""
    kept = {key: getattr(before, key) for key in _LASTING}
    if before.location or not measured.finding.location:
        kept |= {key: getattr(before, key) or getattr(measured.finding, key) for key in _PLACE}
    if "type" in before.edits or not measured.finding.type:
        kept["type"] = before.type
    return Lesion(replace(measured.finding, **kept), measured.region)


def resize(region: Region, grow_mm: float, geometry: Geometry) -> Region:
    """The region with its surface moved outward, or inward for a negative distance. A voxel always stays.

    Voxels are added or taken nearest the surface first, until the ball of the same volume has changed its
    radius by `grow_mm`. So a step that is smaller than a voxel still shows.
    """
    spacing_mm = np.array(geometry.spacing_mm)
    radius_mm = ball_diameter_mm(region, geometry) / 2
    count = max(1, round(region.size * (max(radius_mm + grow_mm, 0) / radius_mm) ** 3))
    margin = np.ceil(max(grow_mm, 0) / spacing_mm).astype(int) + 1
    inside = np.pad(region.inside, np.column_stack([margin, margin]))
    distance_mm = ndimage.distance_transform_edt(~inside, spacing_mm)
    distance_mm -= ndimage.distance_transform_edt(inside, spacing_mm)
    corner = np.subtract(region.corner, margin)
    start, stop = np.maximum(-corner, 0), np.subtract(geometry.shape, corner)
    within = tuple(map(slice, start, stop))
    # Among voxels at the same distance, those in the surface's hollows come first.
    smooth_mm = ndimage.gaussian_filter(distance_mm, 1)[within]
    order = np.lexsort([smooth_mm.ravel(), distance_mm[within].ravel()])
    resized = np.zeros(smooth_mm.shape, bool)
    resized.flat[order[:count]] = True
    return Region.around(resized, corner + start)
