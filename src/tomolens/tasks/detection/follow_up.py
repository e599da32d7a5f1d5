"""Following the lesions of a scan from an earlier visit: what is new, stable, grown, shrunk or gone."""

import math
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from os import PathLike
from typing import cast, get_args

from tomolens.core.change import LEAST_CHANGE, Alignment, Change, Missing, Status, change_between
from tomolens.core.errors import NotFiniteError, TomolensError, list_names, several
from tomolens.core.findings import Detection, FollowUp, Lesion
from tomolens.core.scan import Scan
from tomolens.core.units import require_hu
from tomolens.io.dicom.encoding import uid_from_name
from tomolens.io.names import expand_path
from tomolens.io.scan_code import scan_code
from tomolens.io.sources import Numbering
from tomolens.io.visits import days_between, open_prior
from tomolens.tasks.anatomy.anatomy import Tissue
from tomolens.tasks.anatomy.inference import anatomy_of
from tomolens.tasks.base import DetectorJob, FindingsJob
from tomolens.tasks.detection.alignment import align
from tomolens.tasks.detection.matching import Match, Visit, match_lesions
from tomolens.tasks.detection.results import read_reviewed
from tomolens.tasks.detection.review import detector_job, with_lesions

# The key, in the earlier visit's assessment, of the labels that only this comparison outlined there.
_IN_RETROSPECT = "outlined_in_retrospect"
# By these, the conclusion and the notes of one comparison are told apart and replaced by the next.
_OPENING, _NOTE = "Compared with the earlier scan", "Follow-up: "
# Slices that differ in thickness by this factor give different volumes for one lesion.
_OTHER_THICKNESS = 1.5


def find_and_follow(job: FindingsJob, scan: Scan) -> Detection:
    """Run a job that has a `prior`, and give each of its findings a `change`.

    Raises:
        TomolensError: The scans are of different patients, in the wrong order, or cannot be aligned; or
            `prior_findings` are not of the prior scan.
    """
    assert job.prior is not None
    prior = open_prior(job.prior, job.prior_series)
    days_between(prior, scan, job.days)  # Its refusals come before any slow work.
    with _about("prior"):
        require_hu(prior.load())
    given = _read_findings(job.prior_findings, prior)
    later = job(scan.load())
    detector = job if isinstance(job, DetectorJob) else detector_job(later.kind)
    earlier, notes = (given, ()) if given else _find_earlier(detector, later, prior)
    result = follow(detector, later, earlier, job.days)
    return replace(result, notes=(*result.notes, *notes))


def follow(job: DetectorJob, later: Detection, earlier: Detection, days: float | None = None) -> Detection:
    """Align the scans of two results, and give each of the later findings a `change`.

    Args:
        job: Outlines a lesion that only one of them has, and assesses the result.
        later: It may have been compared with another result before.
        days: From the earlier scan to the later. By default from their dates.

    Raises:
        TomolensError: As for `find_and_follow`.
    """
    if earlier.kind != later.kind:
        raise TomolensError(f"`prior_findings` holds {earlier.kind}s, not {later.kind}s.")
    scan, prior = later.scan, earlier.scan
    days, notes = days_between(prior, scan, days)
    tissue = cast(Tissue, later.lesion.site.meaning.lower())
    alignment = align(scan, prior, anatomy_of(scan.load(), getattr(job, "anatomy", None)), tissue)
    notes += (*(f"In the earlier scan: {note}" for note in prior.notes), *_thickness_notes(prior, scan))
    later = _without_follow_up(later)
    later = replace(later, notes=(*later.notes, *(_NOTE + note for note in notes)))
    return _compare(job, later, earlier, alignment, days)


def follow_again(job: DetectorJob, detection: Detection, follow_up: FollowUp) -> Detection:
    """Match and compare once more, after a review of the later visit. Nothing is detected or aligned.

    Raises:
        TomolensError: A reader's match lies outside the earlier scan, or on nothing.
    """
    return _compare(job, detection, follow_up.prior, follow_up.alignment, follow_up.days)


def _without_follow_up(detection: Detection) -> Detection:
    """Without the notes of a comparison, and the findings that only it added and no reader has touched."""
    counted, uncounted = [], list(detection.uncounted)
    for finding, region in zip(detection.findings, detection.regions, strict=True):
        is_detected = finding.score is not None and finding.score >= (detection.min_score or 0)
        is_read = finding.review_status or finding.edits or finding.prior_match or finding.note
        if is_detected or is_read or not finding.change:
            counted.append(Lesion(replace(finding, change=None), region))
        elif finding.score is not None:
            uncounted.append(Lesion(replace(finding, change=None), region))
    notes = tuple(note for note in detection.notes if not note.startswith(_NOTE))
    return replace(with_lesions(detection, counted, uncounted), notes=notes)


def _read_findings(findings: Detection | str | PathLike[str] | None, prior: Scan) -> Detection | None:
    if isinstance(findings, Detection) and scan_code(findings.scan) != scan_code(prior):
        raise TomolensError("`prior_findings` are of another scan than `prior`.")
    if findings is None or isinstance(findings, Detection):
        return findings
    with _about("prior_findings"):
        return read_reviewed(expand_path(findings), prior)


@contextmanager
def _about(argument: str) -> Iterator[None]:
    try:
        yield
    except TomolensError as error:
        raise TomolensError(f"In `{argument}`: {error}") from error


def _find_earlier(job: DetectorJob, later: Detection, prior: Scan) -> tuple[Detection, tuple[str, ...]]:
    """As the later findings were found, and a note if they cannot be."""
    reason = "The findings are a reader's own."
    if later.min_score is not None:
        try:
            return replace(_for_any_scan(job), min_score=later.min_score)(prior), ()
        except NotFiniteError:
            raise
        except TomolensError as error:
            reason = str(error)
    note = f"{_NOTE}The earlier scan was not searched, so nothing can be listed as gone. {reason}"
    return Detection(prior, later.lesion, (), (), later.statement, None, Numbering(prior).meaning), (note,)


def _for_any_scan(job: DetectorJob) -> DetectorJob:
    """Without the settings that describe the later scan, such as its anatomy."""
    own = [name for name, (_, option) in job.options().items() if option.one_scan]
    return replace(job, **{name: getattr(type(job), name) for name in own})


def _thickness_notes(prior: Scan, scan: Scan) -> tuple[str, ...]:
    before_mm, now_mm = prior.geometry.coarsest_mm, scan.geometry.coarsest_mm
    if max(before_mm, now_mm) < _OTHER_THICKNESS * min(before_mm, now_mm):
        return ()
    return (
        f"The earlier scan has slices of {before_mm:.3g} mm and this one of {now_mm:.3g} mm, which can "
        "change a measured volume by itself.",
    )


def _compare(
    job: DetectorJob, detection: Detection, prior: Detection, alignment: Alignment, days: float | None
) -> Detection:
    later = Visit(detection, job, alignment.to_prior)
    earlier = Visit(prior, _for_any_scan(job), alignment.from_prior)
    in_retrospect = set(prior.assessment.get(_IN_RETROSPECT, ()))
    matches = match_lesions(later, earlier, in_retrospect)
    matched = {label: match for match in matches for label in match.later}
    lesions = [_follow(later, label, earlier, matched.get(label), days) for label in later.findings]

    unmatched = earlier.findings.keys() - {label for match in matches for label in match.earlier}
    missing = []
    for label in sorted(unmatched):
        finding, place = earlier.findings[label], earlier.place(label, later)
        # What was outlined only for a match that a reader has undone, or is now rejected, was never a lesion.
        if label in in_retrospect:
            del earlier.findings[label]
        elif not later.rejected_at(place):
            # It can lie in an unmatched finding only if a reader has said that the two are different.
            is_gone = place.is_empty or later.holder(place.share_within) is not None
            missing.append(
                Missing(
                    status="gone" if is_gone else "not covered",
                    prior_label=label,
                    prior_position_mm=finding.position_mm,
                    prior_volume_mm3=finding.volume_mm3,
                    position_mm=place.centre_mm,
                    tracking_uid=finding.tracking_uid,
                )
            )
    follow_up = FollowUp(_in_retrospect(earlier, in_retrospect), days, alignment, tuple(missing))
    result = with_lesions(detection, lesions, list(later.uncounted.values()))
    result = job.assess(replace(result, follow_up=follow_up))
    others = (line for line in result.conclusions if not line.startswith(_OPENING))
    return replace(result, conclusions=(_summary(result, later, earlier, matches), *others))


def _follow(later: Visit, label: int, earlier: Visit, match: Match | None, days: float | None) -> Lesion:
    """A later finding with its change, and the tracking UID that it had before."""
    finding, place = later.findings[label], later.place(label, earlier)
    if match is None:
        by_reader = finding.prior_match == "new"
        status: Status = "new" if by_reader or place.is_empty else "not covered"
        change = Change(status, matched_by="reader" if by_reader else None, prior_position_mm=place.centre_mm)
    else:
        partner, by, before = earlier.findings[match.earlier[0]], match.by, finding.change
        # A lesion that either scan cuts through would seem to have grown or shrunk.
        is_whole = by == "reader" or (place.is_covered and earlier.place(partner.label, later).is_covered)
        change = _change(later, label, earlier, match, days) if is_whole else Change("not covered")
        if (
            by == "position"
            and before
            and before.prior_label == partner.label
            and before.matched_by == "second look"
        ):
            by = "second look"
        change = replace(
            change, matched_by=by, prior_label=partner.label, prior_position_mm=partner.position_mm
        )
    tracking_uid = _tracking_uid(later, label, earlier, match)
    finding = replace(finding, change=replace(change, days=days), tracking_uid=tracking_uid)
    return Lesion(finding, later.regions[label])


def _change(later: Visit, label: int, earlier: Visit, match: Match, days: float | None) -> Change:
    """From the volumes. If the images themselves show under half of it, the outlines are what differs."""
    before, now = earlier.volume(match.earlier), later.volume(match.later)
    change = change_between(before, now, days)
    drawn = any("outline" in later.findings[one].edits for one in match.later)
    if change.status != "stable" and match.by != "reader" and not drawn:
        grown = change.status == "grown"
        kept = (
            later.contrast_kept(match.later, earlier)
            if grown
            else earlier.contrast_kept(match.earlier, later)
        )
        outlined = abs(math.log(now.mm3 / before.mm3))
        seen = -math.log(min(max(kept, 1e-3), 1))
        if seen < min(outlined / 2, math.log1p(LEAST_CHANGE)):
            change = change_between(before, now, days, least_doubt=2 * (outlined - seen))
    # The pieces of one lesion share its earlier volume, so that none of that is counted twice.
    return replace(change, prior_volume_mm3=before.mm3 * later.findings[label].volume_mm3 / now.mm3)


def _tracking_uid(later: Visit, label: int, earlier: Visit, match: Match | None) -> str | None:
    """The earlier lesion's. One that a reader has parted from its match must not keep that one's."""
    if match and label == match.later[0]:
        return earlier.findings[match.earlier[0]].tracking_uid
    own = later.findings[label].tracking_uid
    if any(own == finding.tracking_uid for finding in earlier.detection.findings):
        return uid_from_name(f"{own} parted as {label}")
    return own


def _in_retrospect(earlier: Visit, before: set[int]) -> Detection:
    """The earlier visit with the lesions that were outlined there since. Its own stay as they were."""
    uncounted = list(earlier.uncounted.values())
    result = replace(with_lesions(earlier.detection, earlier.lesions(), uncounted), follow_up=None)
    if earlier.added:
        assessed = earlier.job.assess(result).findings
        findings = (one if one.label in earlier.added else earlier.findings[one.label] for one in assessed)
        result = replace(result, findings=tuple(findings))
    labels = sorted((before | earlier.added) & earlier.findings.keys())
    return replace(result, assessment={**result.assessment, _IN_RETROSPECT: labels})


def _is_unsure(change: Change | None) -> bool:
    """Whether a stable lesion's volumes differ by what would otherwise be growth."""
    percent = change.volume_change_percent if change and change.status == "stable" else None
    return abs(percent or 0) > 100 * LEAST_CHANGE


def _summary(result: Detection, later: Visit, earlier: Visit, matches: list[Match]) -> str:
    assert result.follow_up
    days, missing = result.follow_up.days, result.follow_up.missing
    counts = Counter[str](finding.change.status for finding in result.findings if finding.change)
    counts["gone"] = sum(one.status == "gone" for one in missing)
    statuses = [status for status in (*get_args(Status), "gone") if status != "not covered"]
    changes = ", ".join(f"{counts[status]} {status}" for status in statuses if counts[status])
    interval = f", {days:g} days before" if days else ""
    sentences = [f"{_OPENING}{interval}: {changes or 'nothing to compare'}."]
    if count := counts["not covered"]:
        sentences.append(
            f"{several(count, 'finding')} cannot be compared, since a scan does not show the place well."
        )
    if count := len(missing) - counts["gone"]:
        sentences.append(f"This scan does not show the place of {several(count, 'earlier finding')} well.")
    if unsure := [f"No. {one.label}" for one in result.findings if _is_unsure(one.change)]:
        sentences.append(f"Called stable since the change is within its uncertainty: {list_names(unsure)}.")
    for match in matches:
        if len(match.later) + len(match.earlier) > 2:
            now, before = (
                " and ".join(f"No. {label}" for label in some) for some in (match.later, match.earlier)
            )
            sentences.append(f"The volume of {now} is compared with that of the earlier {before}.")
    for label in later.findings:
        if earlier.rejected_at(later.place(label, earlier)):
            sentences.append(
                f"A reader rejected the finding at the place of No. {label} at the earlier visit."
            )
    return " ".join(sentences)
