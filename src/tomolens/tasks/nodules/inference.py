"""Finding the lung nodules and masses in a whole scan, and measuring one that a reader chose."""

from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from tomolens.core.arrays import Array
from tomolens.core.errors import TomolensError
from tomolens.core.findings import Detection, Finding, Point, Proposal
from tomolens.core.parallel import ordered_map
from tomolens.core.regions import Region, dilate, reach
from tomolens.core.resample import as_acquired
from tomolens.core.scan import Scan
from tomolens.models.loading import ModelChoice, load_model
from tomolens.models.runtime import Model
from tomolens.tasks import TASKS
from tomolens.tasks.anatomy.coverage import coverage_of
from tomolens.tasks.anatomy.inference import AnatomyChoice, anatomy_of
from tomolens.tasks.detection.measuring import measure_proposals
from tomolens.tasks.detection.requirements import decision_of, require_searchable
from tomolens.tasks.nodules.candidates import (
    MOST,
    THICKEST_MM,
    Chest,
    candidates,
    mass_candidates,
    mass_search_space,
)
from tomolens.tasks.nodules.lung_rads import PARTIAL_COVERAGE, with_lung_rads
from tomolens.tasks.nodules.measures import measure_drawing, measure_outline
from tomolens.tasks.nodules.outline import LARGEST_MM, outline, outline_within

_STAGES = ("nodules", "nodule-patches", "nodule-outline", "nodule-masses")
# The size from which each detector's candidates are outlined, and the size at which that stops.
_NODULE_MM, _MASS_MM = (0.0, 32.0), (35.0, LARGEST_MM)
# Two outlines are of one lesion if they share this much of the smaller one.
_SAME_OVERLAP = 0.3
# What lies this near a mass is one of its spurs.
_SPUR_MM, _SMALLEST_WITH_SPURS_MM = 4.0, 25.0
_LIKELY = 0.5
# About a segment of lung.
_MOST_HIDDEN_ML = 150.0


class _Candidate(NamedTuple):
    score: float
    position_mm: Array
    sizes_mm: tuple[float, float]


def nodule_models(model: ModelChoice = None) -> dict[str, Model]:
    """The model for each stage, by its task. The one given takes the place of a shipped one."""
    given = load_model(model) if model else load_model(None, "nodules")
    if given.task not in _STAGES:
        raise TomolensError(f"The model {given.name} is for the task {given.task}, not nodules.")
    return {task: given if given.task == task else load_model(None, task) for task in _STAGES}


def find_nodules(
    scan: Scan, model: ModelChoice = None, min_score: float | None = None, anatomy: AnatomyChoice = None
) -> Detection:
    """Search the lungs for nodules and for masses, and measure those that score enough."""
    models = list(nodule_models(model).values())
    detector, classifier, outliner, mass_detector = models
    decision, voxel_mm = decision_of(detector), detector.preprocessing.voxel_mm
    assert voxel_mm
    min_score = decision.threshold(min_score)
    require_searchable(scan, THICKEST_MM, "Telling a nodule from a vessel")
    chest = Chest.of(scan.load(), voxel_mm, anatomy)
    if not chest.anatomy.volume_ml("lung"):
        raise TomolensError("No lungs were found in the scan, so it cannot be searched for lung nodules.")

    positions_mm, logits = candidates(detector, classifier, chest)
    scores = decision.scores(logits)
    found = [_Candidate(*pair, _NODULE_MM) for pair in zip(scores.tolist(), positions_mm, strict=True)]
    found += _masses(mass_detector, chest)
    proposals = _lesions(outliner, scan, [one for one in found if one.score >= min_score])
    # Those under the threshold are outlined only if a reader asks.
    faint = [Point(tuple(one.position_mm.tolist()), one.score) for one in found if one.score < min_score]
    coverage = coverage_of(chest.anatomy, "lung")
    notes = [
        *detector.notes_for(as_acquired(scan).geometry),
        *coverage.notes,
        *_crowding_notes(scores, min_score),
        *_model_notes(classifier, outliner),
    ]
    models += filter(None, [chest.anatomy.model])
    detection = measure_proposals(
        scan, TASKS["nodules"].kind, [*proposals, *faint], decision.statement, min_score, notes, models=models
    )
    # A mass is dense too, but hides nothing that would lower its category.
    is_hidden = coverage.dense_ml - detection.total_volume_mm3 / 1000 > _MOST_HIDDEN_ML
    detection = replace(detection, assessment={PARTIAL_COVERAGE: bool(is_hidden or not coverage.whole)})
    return assess_nodules(detection, chest.anatomy)


def assess_nodules(detection: Detection, anatomy: AnatomyChoice = None) -> Detection:
    """With the lobe of each finding that lacks one, and with the Lung-RADS categories."""
    scan = detection.scan

    def locate(finding: Finding, region: Region) -> Finding:
        if finding.location:
            return finding
        place = anatomy_of(scan, anatomy).locate(scan.geometry.to_patient(region.indices), "lung")
        return replace(finding, location=place.text, side=place.side, site=place.site) if place else finding

    findings = tuple(map(locate, detection.findings, detection.regions))
    return with_lung_rads(replace(detection, findings=findings))


def outline_nodule(
    scan: Scan, position_mm: ArrayLike, diameter_mm: float | None = None, model: ModelChoice = None
) -> Proposal:
    """The nodule at an LPS point, measured as a detected one is. `diameter_mm` is a guess at its size."""
    proposal = _measure(
        nodule_models(model)["nodule-outline"], scan, position_mm, diameter_mm or 0.0, LARGEST_MM
    )
    if proposal is None:
        raise TomolensError("The point lies outside the scan. Give its position in LPS millimetres.")
    return proposal


def describe_nodule(scan: Scan, region: Region, model: ModelChoice = None) -> Proposal:
    """The type, solid part and density of a nodule that a reader outlined."""
    return measure_drawing(scan, outline_within(nodule_models(model)["nodule-outline"], scan, region), region)


def _measure(
    outliner: Model, scan: Scan, position_mm: ArrayLike, first_mm: float, largest_mm: float
) -> Proposal | None:
    found = outline(outliner, scan, position_mm, first_mm, largest_mm)
    calibration = outliner.card.calibration if outliner.card else {}
    return measure_outline(scan, found, calibration) if found else None


def _masses(detector: Model, chest: Chest) -> list[_Candidate]:
    assert detector.preprocessing.voxel_mm
    positions_mm, logits = mass_candidates(
        detector, *mass_search_space(chest, detector.preprocessing.voxel_mm)
    )
    scores = decision_of(detector).scores(logits).tolist()
    return [_Candidate(*pair, _MASS_MM) for pair in zip(scores, positions_mm, strict=True)]


def _lesions(outliner: Model, scan: Scan, found: Sequence[_Candidate]) -> list[Proposal]:
    """One proposal for each lesion, with the best score of the candidates that it drew."""
    # A likely mass comes first, so that it is outlined whole and not from one of its corners.
    found = sorted(found, key=lambda one: (one.sizes_mm != _MASS_MM or one.score < _LIKELY, -one.score))
    proposals = ordered_map(lambda one: _measure(outliner, scan, one.position_mm, *one.sizes_mm), found)
    kept: list[Proposal] = []
    extents: list[Region] = []
    for candidate, proposal in zip(found, proposals, strict=True):
        if proposal is None:
            continue
        same = next(
            (at for at, extent in enumerate(extents) if proposal.region.overlap(extent) > _SAME_OVERLAP), None
        )
        if same is None:
            kept.append(replace(proposal, score=candidate.score))
            extents.append(_with_spurs(scan, proposal))
        else:
            kept[same] = replace(kept[same], score=max(kept[same].score, candidate.score))
    return kept


def _with_spurs(scan: Scan, proposal: Proposal) -> Region:
    region = proposal.region
    if proposal.measures["diameter_mm"] < _SMALLEST_WITH_SPURS_MM:
        return region
    radii = reach(_SPUR_MM, scan.geometry.spacing_mm)
    return Region.around(
        dilate(np.pad(region.inside, np.column_stack([radii, radii])), radii), region.corner - radii
    )


def _crowding_notes(scores: Array, min_score: float) -> list[str]:
    if len(scores) == MOST and (scores >= max(min_score, _LIKELY)).mean() > 0.5:
        return [f"Only the best {MOST} candidates were judged, and the lungs may hold more nodules."]
    return []


def _model_notes(classifier: Model, outliner: Model) -> list[str]:
    notes = []
    if classifier is not load_model(None, "nodule-patches"):
        notes.append(
            f"Scores and sensitivity were measured with the shipped patch classifier, not {classifier.name}."
        )
    if outliner.card and outliner.card.recipe["modules"]["network"].get("outputs", 1) == 1:
        notes.append(f"{outliner.name} learned from drawn outlines alone, so its volumes may be too large.")
    return notes
