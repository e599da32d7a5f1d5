"""Finding the lung nodules in a whole scan."""

from dataclasses import replace
from functools import lru_cache

import numpy as np
from numpy.typing import ArrayLike

from tomolens.core.arrays import Array
from tomolens.core.errors import TomolensError
from tomolens.core.findings import Detection, Finding, Point, Proposal
from tomolens.core.parallel import ordered_map
from tomolens.core.regions import Region
from tomolens.core.resample import as_acquired
from tomolens.core.scan import Scan
from tomolens.models.loading import ModelChoice, load_model
from tomolens.models.runtime import Model
from tomolens.tasks import TASKS
from tomolens.tasks.anatomy.anatomy import Anatomy
from tomolens.tasks.anatomy.coverage import coverage_of
from tomolens.tasks.anatomy.inference import AnatomyChoice, anatomy_of
from tomolens.tasks.detection.measuring import measure_proposals
from tomolens.tasks.detection.requirements import decision_of, require_searchable
from tomolens.tasks.nodules.candidates import MOST, THICKEST_MM, Chest, candidates
from tomolens.tasks.nodules.lung_rads import PARTIAL_COVERAGE, with_lung_rads
from tomolens.tasks.nodules.outline import outline
from tomolens.tasks.nodules.types import type_of

_TASKS = ("nodules", "nodule-patches", "nodule-outline")


def nodule_models(model: ModelChoice = None) -> dict[str, Model]:
    """The model for each of the three stages, by task. The one given takes the place of a shipped one."""
    given = load_model(model or "shipped:nodules")
    if given.task not in _TASKS:
        raise TomolensError(f"The model {given.name} is for the task {given.task}, not nodules.")
    return {task: given if given.task == task else load_model(None, task) for task in _TASKS}


def find_nodules(
    scan: Scan, model: ModelChoice = None, min_score: float | None = None, anatomy: AnatomyChoice = None
) -> Detection:
    """Search the lungs, judge each candidate with two networks, and outline those that score enough."""
    detector, classifier, outliner = nodule_models(model).values()
    decision, voxel_mm = decision_of(detector), detector.preprocessing.voxel_mm
    assert voxel_mm
    min_score = decision.threshold(min_score)
    require_searchable(scan, THICKEST_MM, "Telling a nodule from a vessel")
    chest = Chest.of(scan.loaded(), voxel_mm, anatomy)
    if not chest.anatomy.volume_ml("lung"):
        raise TomolensError("No lungs were found in the scan, so it cannot be searched for lung nodules.")

    positions_mm, logits = candidates(detector, classifier, chest)
    scores = decision.scores(logits)
    order = [number for number in np.argsort(-scores, kind="stable") if scores[number] >= min_score]
    regions = ordered_map(lambda number: outline(outliner, scan, positions_mm[number]), order)
    proposals: list[Proposal] = []
    for number, region in zip(order, regions, strict=True):
        # A large nodule draws several candidates, which all give the same outline.
        if region is not None and not any(region.overlap(kept.region) > 0.4 for kept in proposals):
            proposals.append(Proposal(region, scores[number], type_of(scan, region)))

    # Those under the threshold are outlined only if a reader asks.
    faint = [
        Point(tuple(at.tolist()), score)
        for at, score in zip(positions_mm, scores, strict=True)
        if score < min_score
    ]
    coverage = coverage_of(chest.anatomy, "lung")
    notes = [
        *detector.notes_for(as_acquired(scan).geometry),
        *coverage.notes,
        *_notes(scores, min_score),
        *_swapped(classifier),
    ]
    detection = measure_proposals(
        scan,
        TASKS["nodules"].kind,
        [*proposals, *faint],
        decision.statement,
        min_score,
        notes,
        models=(detector, classifier, outliner, *filter(None, [chest.anatomy.model])),
    )
    detection = replace(detection, assessment={PARTIAL_COVERAGE: not coverage.whole})
    return assess_nodules(detection, chest.anatomy)


def assess_nodules(detection: Detection, anatomy: AnatomyChoice = None) -> Detection:
    """With the lobe of each finding that lacks one, and with the Lung-RADS categories."""
    scan = detection.scan

    def locate(finding: Finding, region: Region) -> Finding:
        if finding.location:
            return finding
        known = anatomy if isinstance(anatomy, Anatomy) else _anatomy_of(scan, anatomy)
        place = known.locate(scan.geometry.to_patient(region.indices), "lung")
        return replace(finding, location=place.text, side=place.side, site=place.site) if place else finding

    findings = tuple(map(locate, detection.findings, detection.regions))
    return with_lung_rads(replace(detection, findings=findings))


@lru_cache(maxsize=1)
def _anatomy_of(scan: Scan, anatomy: AnatomyChoice) -> Anatomy:
    """A review is assessed again at each of the reader's keys."""
    return anatomy_of(scan, anatomy)


def outline_nodule(
    scan: Scan, position_mm: ArrayLike, diameter_mm: float | None = None, model: ModelChoice = None
) -> Proposal:
    """The nodule at an LPS point, measured as a detected one is. `diameter_mm` is a guess at its size."""
    region = outline(nodule_models(model)["nodule-outline"], scan, position_mm)
    if region is None:
        raise TomolensError("The point lies outside the scan. Give its position in LPS millimetres.")
    return describe_nodule(scan, region, model)


def describe_nodule(scan: Scan, region: Region, model: ModelChoice = None) -> Proposal:
    """The type of a nodule that a reader outlined."""
    return Proposal(region, 1.0, type_of(scan, region))


def _notes(scores: Array, min_score: float) -> list[str]:
    notes = []
    if len(scores) == MOST and (scores >= max(min_score, 0.5)).mean() > 0.5:
        notes.append(f"Only the best {MOST} candidates were judged, and the lungs may hold more nodules.")
    return notes


def _swapped(classifier: Model) -> list[str]:
    if classifier is load_model(None, "nodule-patches"):
        return []
    return [
        f"Scores and sensitivity were measured with the shipped patch classifier, not with {classifier.name}."
    ]
