"""The whole outline of a bone lesion, from how it differs from the patient's own normal bone.

The detector tends to mark only the plainest part of a real lesion, and density alone cannot tell a mass that
has destroyed its bone from the muscle beside it. So three things vote on each voxel: its density, the
detector's logit, and its distance from the lesion's middle.
"""

import numpy as np
from scipy import ndimage

from tomolens.core.arrays import Array, Hu
from tomolens.core.change import Position
from tomolens.core.regions import Region
from tomolens.core.scan import Scan
from tomolens.core.volumes import block_around, carry_region
from tomolens.tasks.bones.skeleton import Skeleton

# The widest lesion that is outlined with no diameter to go by.
WIDEST_MM = 56.0
_SIDE, _VOXEL_MM, _SMOOTHING_MM = 61, 1.2, 0.8
# A point stands for the ball of this radius. The detector is asked a little further out.
_CORE_MM, _NEAR_MM, _NEAR_A_MASS_MM, _LEAST_RADIUS_MM = 2.5, 3.5, 7.0, 3.0
# The detector has seen something if it reaches the first logit. Its outline is at the second, or this far
# below its peak if that is lower.
_SEEN_LOGIT, _EDGE_LOGIT, _LOGIT_DROP = -1.5, -1.0, 3.5
# An outline that grows by this factor in one step of the logit has run into normal bone.
_LOGIT_STEP, _FLOOD = 0.5, 3.5
# Density may widen what the detector has seen by this factor.
_MOST_WIDENING = 1.5
# Bone is compared layer by layer under its surface, down to the marrow, within this distance of the lesion.
_MARROW_MM, _NORMAL_WITHIN_MM, _FEWEST_NORMAL = 6, 10.0, 30
# The outermost bone is mixed with what lies beside it, and says less.
_SURFACE_MM = 2.5
_USUAL_MARROW_HU, _SCLEROTIC_HU, _LEAST_CONTRAST_HU = 150.0, 400.0, 25.0
_TUMOUR_HU = (-30.0, 100.0)
# A voxel votes for the lesion if it has this share of the contrast at the point.
_LEAST_SHARE = 0.4
# Density's vote has a weight of 1. A reader's diameter outranks the detector.
_DISTANCE_VOTE, _DETECTOR_VOTE, _DETECTOR_VOTE_IF_SIZED = 0.6, 0.7, 0.15
# Density's votes are pooled over this share of the radius, so that a mottled lesion is outlined whole.
_POOLING = 0.15


def outline(
    scan: Scan, skeleton: Skeleton, logits: Hu, position_mm: Position, diameter_mm: float | None = None
) -> Region | None:
    """The lesion at an LPS point, on the scan's own grid. None if nothing stands out there.

    Args:
        logits: The detector's, on the skeleton's grid.
        diameter_mm: A reader's guess at its size.
    """
    voxel_mm = _VOXEL_MM * max((diameter_mm or 0) / WIDEST_MM, 1)
    grid = skeleton.grid.geometry
    block, bone, near_logits = (
        block_around(source, position_mm, (_SIDE,) * 3, (voxel_mm,) * 3)
        for source in (scan, Scan(grid, lambda at: skeleton.bone[at].astype(np.float32)), Scan(grid, logits))
    )
    inside = _inside(block.hu, bone.hu > 0.5, near_logits.hu, voxel_mm, diameter_mm)
    return None if inside is None else carry_region(inside, (0, 0, 0), block.geometry, scan.geometry)


def _inside(hu: Hu, bone: Array, logits: Hu, voxel_mm: float, diameter_mm: float | None) -> Array | None:
    """Which voxels of a cube about the point belong to the lesion."""
    hu = ndimage.gaussian_filter(hu, _SMOOTHING_MM / voxel_mm)
    distance_mm = _distances_mm(np.full(3, _SIDE // 2), voxel_mm)
    core = distance_mm < max(_CORE_MM, (diameter_mm or 0) / 4)
    near = distance_mm < (_NEAR_MM if bone[core].mean() > 0.5 else _NEAR_A_MASS_MM) * voxel_mm / _VOXEL_MM
    seen, edge = _seen_by_detector(logits, near)
    if seen is None and not (diameter_mm or bone[core].any()):
        return None
    if bone[core].mean() < 0.5 or np.median(hu[core]) < _TUMOUR_HU[1]:
        # Where the bone is destroyed, the skeleton may have a gap.
        mass = distance_mm < max((diameter_mm or 0) / 2, _NEAR_MM)
        bone = bone | ((mass if seen is None else mass | seen) & (hu > _TUMOUR_HU[0]))
    if not (core := core & bone).any():
        return seen

    least_mm, known = _LEAST_RADIUS_MM, distance_mm < (diameter_mm or 4 * _LEAST_RADIUS_MM) / 2
    if seen is not None:
        if not diameter_mm:
            distance_mm = _distances_mm(np.array(ndimage.center_of_mass(seen)), voxel_mm)
        least_mm, known = max(float(np.quantile(distance_mm[seen], 0.9)), least_mm), seen
    around = distance_mm < max(least_mm, (diameter_mm or 0) / 2, 2 * _LEAST_RADIUS_MM) + _NORMAL_WITHIN_MM
    density, weights, contrast_hu = _density_votes(
        hu, bone, core, around & ~ndimage.binary_dilation(known), voxel_mm
    )
    if seen is None and not diameter_mm and contrast_hu < _LEAST_CONTRAST_HU:
        return None

    radius_mm = max(_best_radius_mm(density * weights, distance_mm, voxel_mm), least_mm)
    radius_mm = radius_mm if seen is None else min(radius_mm, _MOST_WIDENING * least_mm)
    radius_mm = diameter_mm / 2 if diameter_mm else radius_mm
    pooled, total = (
        ndimage.gaussian_filter(one, _POOLING * radius_mm / voxel_mm) for one in (density * weights, weights)
    )
    votes = pooled / (total + 1e-3) + _DISTANCE_VOTE * (1 - distance_mm / radius_mm)
    if seen is not None:
        # Another lesion that the detector has seen is no part of this one.
        own = np.where(seen | (logits < edge), np.tanh((logits - edge) / _LOGIT_DROP), -0.5)
        votes += own * (_DETECTOR_VOTE_IF_SIZED if diameter_mm else _DETECTOR_VOTE)
    inside = _piece_at((votes > 0) & bone, core)
    return seen if inside is None else inside


def _seen_by_detector(logits: Hu, near: Array) -> tuple[Array | None, float]:
    """What the detector sees `near` the point, and the logit at its edge. That stops short of any flood."""
    peak, seen, edge = float(logits[near].max()), None, _EDGE_LOGIT
    if peak < _SEEN_LOGIT:
        return None, edge
    lowest = min(_EDGE_LOGIT, peak - _LOGIT_DROP)
    for level in np.arange(min(_EDGE_LOGIT, peak - _LOGIT_DROP / 2), lowest - 0.01, -_LOGIT_STEP).tolist():
        wider = _piece_at(logits > level, near)
        if wider is None or (seen is not None and wider.sum() > _FLOOD * seen.sum()):
            break
        seen, edge = wider, level
    return seen, edge


def _density_votes(
    hu: Hu, bone: Array, core: Array, normal: Array, voxel_mm: float
) -> tuple[Array, Array, float]:
    """Each voxel's vote, how much it counts, and the contrast of the `core` against `normal` bone."""
    depth_mm = ndimage.distance_transform_edt(bone, voxel_mm)
    layers, layers_hu = np.minimum(depth_mm, _MARROW_MM).round().astype(int), [_USUAL_MARROW_HU]
    for layer in range(1, _MARROW_MM + 1):
        values = hu[normal & (layers == layer)]
        layers_hu.append(float(np.median(values)) if values.size > _FEWEST_NORMAL else layers_hu[-1])
    normal_hu, lesion_hu = np.array(layers_hu, np.float32)[layers], np.median(hu[core])
    sign = 1 if lesion_hu > min(np.median(normal_hu[core]), _SCLEROTIC_HU) else -1
    contrasts_hu = sign * (lesion_hu - normal_hu)
    contrast_hu = float(np.median(contrasts_hu[core]))
    full_hu = max(contrast_hu, _LEAST_CONTRAST_HU)
    shares = sign * (hu - normal_hu) / np.maximum(contrasts_hu, full_hu)
    # A layer that is normally as dense as the lesion, such as the cortex, cannot tell.
    weights = np.minimum(depth_mm / _SURFACE_MM, 1) * (contrasts_hu / full_hu).clip(0.1, 1)
    return shares.clip(0, 1) - _LEAST_SHARE, weights, contrast_hu


def _best_radius_mm(votes: Array, distance_mm: Array, voxel_mm: float) -> float:
    """Of the ball with the most votes for its surface, which keeps it from spreading through a whole bone."""
    shells = np.bincount((distance_mm / voxel_mm).astype(int).ravel(), votes.ravel())[: _SIDE // 2]
    radii_mm = (np.arange(len(shells)) + 1) * voxel_mm
    return float(radii_mm[(shells.cumsum() / radii_mm**2).argmax()])


def _piece_at(mask: Array, place: Array) -> Array | None:
    """The connected part of `mask` that holds most of `place`, with its holes filled."""
    parts = ndimage.label(mask)[0]
    own = parts[place & mask]
    return ndimage.binary_fill_holes(parts == np.bincount(own).argmax()) if own.size else None


def _distances_mm(index: Array, voxel_mm: float) -> Array:
    squares = [np.square(np.arange(_SIDE) - at, dtype=np.float32) for at in index]
    return np.sqrt(sum(np.ix_(*squares))) * np.float32(voxel_mm)
