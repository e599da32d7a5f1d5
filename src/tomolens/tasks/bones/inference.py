"""Finding the bone lesions in a scan, or in any part of one, and outlining one that a reader chose."""

import math
from dataclasses import dataclass

import numpy as np

from tomolens.core.arrays import Array, Hu
from tomolens.core.change import Position
from tomolens.core.errors import TomolensError
from tomolens.core.findings import Detection, Point, Proposal
from tomolens.core.geometry import Geometry
from tomolens.core.parallel import ordered_map
from tomolens.core.regions import Region, pieces
from tomolens.core.resample import as_acquired, voxel_mm3
from tomolens.core.scan import Scan
from tomolens.core.volumes import carry_region
from tomolens.models.loading import ModelChoice, load_model
from tomolens.models.runtime import Model
from tomolens.tasks import TASKS
from tomolens.tasks.anatomy.anatomy import Anatomy
from tomolens.tasks.anatomy.coverage import coverage_of
from tomolens.tasks.anatomy.inference import AnatomyChoice, anatomy_of
from tomolens.tasks.bones.burden import location_fields, with_burden
from tomolens.tasks.bones.candidates import MOST, Candidate, candidates, lesion_logits
from tomolens.tasks.bones.outline import WIDEST_MM, outline
from tomolens.tasks.bones.skeleton import Skeleton
from tomolens.tasks.bones.types import SCLEROTIC, type_of
from tomolens.tasks.bones.widespread import DENSE_MARROW_HU, widespread_sclerosis
from tomolens.tasks.detection.measuring import measure_proposals
from tomolens.tasks.detection.requirements import decision_of, require_searchable

# Keys in a card's calibration: how far a volume may differ in another scan, as a share of it. The second is
# for a lesion under the default threshold, whose outline is far less sure.
REPEATABILITY, FAINT_REPEATABILITY = "volume_repeatability", "faint_volume_repeatability"
_THICKEST_MM = 8.0
# Normal bone on every side of a lesion, to judge it against.
_CONTEXT_MM = 24.0
_WIDEST_GUESS_MM = 200.0
# An outline that shares this much with a better one is that lesion again.
_SAME_LESION = 0.5
# Under this share of the default threshold, nearly all is normal bone, and the network's own outline will do.
_LEAST_OUTLINED = 0.1


@dataclass(frozen=True)
class _Context:
    """What a lesion is outlined in and described by."""

    scan: Scan
    anatomy: Anatomy
    skeleton: Skeleton
    detector: Model

    def proposal(self, region: Region, score: float, kind: str = "") -> Proposal:
        """For a region of the scan's own grid. Its type is judged unless `kind` gives it."""
        geometry, indices = self.scan.geometry, region.indices
        on_grid = carry_region(region.inside, region.corner, geometry, self.skeleton.grid.geometry)
        measures = location_fields(self.anatomy, geometry.to_patient(indices))
        key = REPEATABILITY if score >= decision_of(self.detector).min_score else FAINT_REPEATABILITY
        if self.detector.card and (share := self.detector.card.calibration.get(key)):
            measures["volume_uncertainty_mm3"] = share * voxel_mm3(geometry)[indices[:, 0]].sum()
        kind = kind or (type_of(on_grid, self.skeleton) if on_grid else "")
        return Proposal(region, score, kind, measures=measures)

    def score(self, region: Region, logits: Hu) -> float:
        """The detector's, for a region of the scan's own grid."""
        grid = self.skeleton.grid.geometry
        if (on_grid := carry_region(region.inside, region.corner, self.scan.geometry, grid)) is None:
            return 0.0
        logit = Candidate.of(on_grid, logits, math.prod(self.skeleton.voxel_mm)).logit
        return float(decision_of(self.detector).scores(np.array([[logit]]))[0])

    def whole_outline(self, candidate: Candidate, logits: Hu) -> Region | None:
        """The detector's own, if the lesion is too large for another."""
        region, grid = candidate.region, self.skeleton.grid.geometry
        own = _on(self.scan.geometry, region, self.skeleton)
        if np.multiply(region.inside.shape, grid.spacing_mm).max() > WIDEST_MM:
            return own
        return outline(self.scan, self.skeleton, logits, self.middle_mm(candidate)) or own

    def middle_mm(self, candidate: Candidate) -> Position:
        """Its voxel nearest its centre, which may itself lie outside a curved one."""
        points_mm = self.skeleton.grid.geometry.to_patient(candidate.region.indices)
        x, y, z = points_mm[np.linalg.norm(points_mm - points_mm.mean(0), axis=1).argmin()].tolist()
        return x, y, z


def find_bone_lesions(
    scan: Scan, model: ModelChoice = None, min_score: float | None = None, anatomy: AnatomyChoice = None
) -> Detection:
    """Outline what a network takes for lesions in the skeleton, and say what could not be judged."""
    detector = load_model(model, "bones")
    decision = decision_of(detector)
    min_score = decision.threshold(min_score)
    require_searchable(scan, _THICKEST_MM, "Telling a lesion from a disc or a joint")
    anatomy = anatomy_of(scan.load(), anatomy)
    if not anatomy.volume_ml("bone"):
        raise TomolensError("No bone was found in the scan, so it cannot be searched for bone lesions.")
    skeleton = Skeleton.of(scan, detector.preprocessing.voxel_mm, anatomy)
    context = _Context(scan, anatomy, skeleton, detector)

    logits = lesion_logits(detector, scan, skeleton)
    found = candidates(logits, skeleton)
    scores = decision.scores(np.reshape([one.logit for one in found], (-1, 1)))
    counted = int((scores >= min_score).sum())

    def outline_of(number: int) -> Region | None:
        if scores[number] >= _LEAST_OUTLINED * decision.min_score:
            return context.whole_outline(found[number], logits)
        return _on(scan.geometry, found[number].region, skeleton)

    dense = (_on(scan.geometry, region, skeleton) for region in widespread_sclerosis(skeleton, anatomy))
    proposals = [context.proposal(region, 1.0, SCLEROTIC) for region in dense if region]
    notes = [*detector.notes_for(as_acquired(scan).geometry), *coverage_of(anatomy, "bone").notes]
    if proposals:
        notes.append(
            f"Widespread sclerosis: the marrow is denser than {DENSE_MARROW_HU} HU throughout large parts of "
            "the skeleton. That threshold outlined them, not the model, and their score is set to 1."
        )
    for score, region in zip(scores, ordered_map(outline_of, range(counted)), strict=False):
        if region and not any(
            region.shared_with(one.region).sum() > _SAME_LESION * region.size for one in proposals
        ):
            proposals.append(context.proposal(region, score))
    # A faint candidate is outlined when a reader accepts it.
    faint = [Point(context.middle_mm(one), score) for one, score in zip(found, scores, strict=True)][counted:]
    if counted == MOST:
        notes.append(f"Only the best {MOST} candidates are given, and the skeleton may hold more lesions.")
    hidden = None
    if skeleton.hidden.any():
        hidden = _hidden_on(scan.geometry, skeleton)
        notes.append("Not assessed: the region in and around metal or undiluted contrast.")
    models = [detector, *filter(None, [anatomy.model])]
    kind = TASKS["bones"].kind
    detection = measure_proposals(
        scan, kind, [*proposals, *faint], decision.statement, min_score, notes, hidden, models
    )
    return with_burden(detection, anatomy)


def outline_bone_lesion(
    scan: Scan,
    position_mm: Position,
    diameter_mm: float | None = None,
    model: ModelChoice = None,
    anatomy: AnatomyChoice = None,
) -> Proposal:
    """The lesion at an LPS point. `diameter_mm` is a guess at its size.

    Raises:
        TomolensError: The point is far from any bone, or nothing stands out there.
    """
    if diameter_mm is not None and not 0 < diameter_mm <= _WIDEST_GUESS_MM:
        raise TomolensError(f"A lesion's diameter must be above 0 and at most {_WIDEST_GUESS_MM:g} mm.")
    anatomy = anatomy_of(scan.load(), anatomy)
    if anatomy.locate(position_mm, "bone") is None and (diameter_mm or 0) < WIDEST_MM:
        raise TomolensError("There is no bone at or near that point. Positions are LPS, in mm.")
    context = _context_about(scan, position_mm, max(diameter_mm or 0, WIDEST_MM), model, anatomy)
    logits = lesion_logits(context.detector, context.skeleton.grid, context.skeleton)
    region = outline(scan, context.skeleton, logits, position_mm, diameter_mm)
    if region is None:
        raise TomolensError("Nothing stands out from the bone there. Give a diameter to outline it anyway.")
    return context.proposal(region, context.score(region, logits))


def describe_bone_lesion(
    scan: Scan, region: Region, model: ModelChoice = None, anatomy: AnatomyChoice = None
) -> Proposal:
    """The type and the bone of a lesion that a reader outlined."""
    ends_mm = scan.geometry.to_patient(np.outer((0, 1), np.subtract(region.inside.shape, 1)) + region.corner)
    anatomy = anatomy_of(scan.load(), anatomy)
    return _context_about(scan, ends_mm.mean(0), math.dist(*ends_mm), model, anatomy).proposal(region, 0.0)


def _context_about(
    scan: Scan, centre_mm: Position | Array, width_mm: float, model: ModelChoice, anatomy: Anatomy
) -> _Context:
    detector = load_model(model, "bones")
    skeleton = Skeleton.about(
        scan, centre_mm, width_mm + _CONTEXT_MM, detector.preprocessing.voxel_mm, anatomy
    )
    return _Context(scan, anatomy, skeleton, detector)


def _on(geometry: Geometry, region: Region, skeleton: Skeleton) -> Region | None:
    return carry_region(region.inside, region.corner, skeleton.grid.geometry, geometry)


def _hidden_on(geometry: Geometry, skeleton: Skeleton) -> Array:
    """A few slices at a time, since rods and their streaks can run through the whole scan."""
    hidden = np.zeros(geometry.shape, bool)
    for start in range(0, len(skeleton.hidden), 12):
        # The slabs overlap, so that no slice of the scan falls between two.
        for piece in pieces(skeleton.hidden[start : start + 13], (start, 0, 0)):
            if region := _on(geometry, piece, skeleton):
                hidden[region.box] |= region.inside
    return hidden
