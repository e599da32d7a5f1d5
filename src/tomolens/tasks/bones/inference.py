"""Finding the bone lesions in a scan, or in any part of one."""

import numpy as np

from tomolens.core.arrays import Array
from tomolens.core.errors import TomolensError
from tomolens.core.findings import Detection, Proposal
from tomolens.core.geometry import Geometry
from tomolens.core.regions import Region, pieces
from tomolens.core.resample import as_acquired
from tomolens.core.scan import Scan
from tomolens.core.volumes import carry_region
from tomolens.models.loading import ModelChoice, load_model
from tomolens.tasks import TASKS
from tomolens.tasks.anatomy.skeleton import Bones
from tomolens.tasks.bones.candidates import MOST, candidates, lesion_logits
from tomolens.tasks.bones.types import type_of
from tomolens.tasks.detection.measuring import measure_proposals
from tomolens.tasks.detection.requirements import decision_of, require_searchable

_THICKEST_MM = 8.0


def find_bone_lesions(scan: Scan, model: ModelChoice = None, min_score: float | None = None) -> Detection:
    """Find the skeleton, outline what a network takes for lesions in it, and say where metal hid it."""
    detector = load_model(model, "bones")
    decision = decision_of(detector)
    min_score = decision.threshold(min_score)
    require_searchable(scan, _THICKEST_MM, "Telling a lesion from a disc or a joint")
    bones = Bones.of(scan, detector.preprocessing.voxel_mm)
    if not bones.skeleton.any():
        raise TomolensError("No bone was found in the scan, so it cannot be searched for bone lesions.")

    found = candidates(lesion_logits(detector, scan, bones), bones)
    scores = decision.scores(np.reshape([one.logit for one in found], (-1, 1)))
    proposals = [
        Proposal(region, score, type_of(one.region, bones))
        for one, score in zip(found, scores, strict=True)
        if score >= min_score and (region := _on(scan.geometry, one.region, bones))
    ]
    notes, hidden = [*detector.notes_for(as_acquired(scan).geometry)], None
    if (scores >= min_score).sum() == MOST:
        notes.append(f"Only the best {MOST} candidates are given, and the skeleton may hold more lesions.")
    if bones.hidden.any():
        hidden = _hidden_on(scan.geometry, bones)
        notes.append("Not assessed: the region in and around metal or undiluted contrast.")
    return measure_proposals(
        scan, TASKS["bones"].kind, proposals, decision.statement, min_score, notes, hidden, [detector]
    )


def _on(geometry: Geometry, region: Region, bones: Bones) -> Region | None:
    return carry_region(region.inside, region.corner, bones.grid.geometry, geometry)


def _hidden_on(geometry: Geometry, bones: Bones) -> Array:
    """A few slices at a time, since rods and their streaks can run through the whole scan."""
    hidden = np.zeros(geometry.shape, bool)
    for start in range(0, len(bones.hidden), 12):
        # The slabs overlap, so that no slice of the scan falls between two.
        for piece in pieces(bones.hidden[start : start + 13], (start, 0, 0)):
            if region := _on(geometry, piece, bones):
                hidden[region.box] |= region.inside
    return hidden
