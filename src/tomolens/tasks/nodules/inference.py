"""Finding the lung nodules in a whole scan."""

from dataclasses import replace

import numpy as np
from numpy.typing import ArrayLike

from tomolens.core.arrays import Array
from tomolens.core.errors import TomolensError
from tomolens.core.findings import Detection, Proposal
from tomolens.core.parallel import ordered_map
from tomolens.core.regions import Region
from tomolens.core.resample import as_acquired
from tomolens.core.scan import Scan
from tomolens.models.loading import ModelChoice, load_model
from tomolens.models.runtime import Model
from tomolens.tasks import TASKS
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


def find_nodules(scan: Scan, model: ModelChoice = None, min_score: float | None = None) -> Detection:
    """Search the lungs, judge each candidate with two networks, and outline those that score enough."""
    detector, classifier, outliner = nodule_models(model).values()
    decision, voxel_mm = decision_of(detector), detector.preprocessing.voxel_mm
    assert voxel_mm
    min_score = decision.threshold(min_score)
    require_searchable(scan, THICKEST_MM, "Telling a nodule from a vessel")
    chest = Chest.of(scan.loaded(), voxel_mm)
    if not chest.lungs.volume_ml:
        raise TomolensError("No lungs were found in the scan, so it cannot be searched for lung nodules.")

    positions_mm, logits = candidates(detector, classifier, chest)
    scores = decision.scores(logits)
    order = [number for number in np.argsort(-scores, kind="stable") if scores[number] >= min_score]
    regions = ordered_map(lambda number: outline(outliner, scan, positions_mm[number]), order)
    proposals: list[Proposal] = []
    for number, region in zip(order, regions, strict=True):
        # A large nodule draws several candidates, which all give the same outline.
        if region is not None and not any(region.overlap(kept.region) > 0.4 for kept in proposals):
            side = chest.lungs.side(chest.grid.geometry.to_index(positions_mm[number]))
            proposals.append(Proposal(region, scores[number], type_of(scan, region), side))

    notes = [
        *detector.notes_for(as_acquired(scan).geometry),
        *_notes(chest, scores, min_score),
        *_swapped(classifier),
    ]
    detection = measure_proposals(
        scan,
        TASKS["nodules"].kind,
        proposals,
        decision.statement,
        min_score,
        notes,
        models=(detector, classifier, outliner),
    )
    return with_lung_rads(replace(detection, assessment={PARTIAL_COVERAGE: bool(chest.lungs.cut_off)}))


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


def _notes(chest: Chest, scores: Array, min_score: float) -> list[str]:
    notes = []
    if ends := chest.lungs.cut_off:
        notes.append(
            f"Partial coverage: the scan cuts the lungs off at the {' and '.join(ends)}. "
            f"Only the {chest.lungs.volume_ml:,.0f} ml within it were searched."
        )
    if len(scores) == MOST and (scores >= max(min_score, 0.5)).mean() > 0.5:
        notes.append(f"Only the best {MOST} candidates were judged, and the lungs may hold more nodules.")
    return notes


def _swapped(classifier: Model) -> list[str]:
    if classifier is load_model(None, "nodule-patches"):
        return []
    return [
        f"Scores and sensitivity were measured with the shipped patch classifier, not with {classifier.name}."
    ]
