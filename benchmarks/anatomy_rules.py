"""Threshold rules for the lungs and the skeleton. The first training labels follow them where sure."""

from functools import partial

import numpy as np
from scipy import ndimage

from tomolens.core.regions import Region, box_closing, box_opening, dilate, erode, reach

_AERATED_BELOW_HU = -400
# Lung holds some tissue, which gas in the bowel does not. Only a large part may be as dark as emphysema.
_LUNG_HU, _EMPHYSEMA_HU = -920, -975
_SMALLEST_ML, _LARGE_ML = 25.0, 600.0
# A fold of the skin, or the foam in a table, has open air in more of its surroundings than this.
_OPEN = 0.15
# Dents in the wall up to this width are nodules or vessels, and belong to the lung.
_DENT_MM = 30.0
_CORTEX_HU, _RIDGE_HU, _DENSE_HU, _MARROW_HU = 150, 70, 350, 75
# Less cortex than this is a plaque or a stone.
_LEAST_MM3 = 800
_LEAST_DENSE_SHARE = 0.08
# Of the largest piece, which is the spine. The pelvis is larger than this, and a loop of bowel smaller.
_CERTAIN_SHARE = 0.25
_DISC_DEPTH_HU = 50
# A hollow that runs further than this towards the head is the spinal canal.
_LONGEST_HOLE_MM = 50


def find_aerated(hu, voxel_mm):
    """Aerated tissue that the body encloses, on a grid with half the voxels along each axis."""
    hu, coarse_mm = _halved(hu), 2 * np.array(voxel_mm)
    aerated = hu < _AERATED_BELOW_HU
    # Opened, so that the table's thin shell and the patient's clothes enclose nothing.
    solids = ndimage.label(box_opening(~aerated, np.array([0, 1, 1])))[0]
    body = solids == 1 + np.bincount(solids.ravel(), minlength=2)[1:].argmax()
    body = _between(body, 1) | _between(body, 2)

    parts = ndimage.label(aerated & body)[0]
    volumes_ml = np.bincount(parts.ravel()) * coarse_mm.prod() / 1000
    boxes, lungs = ndimage.find_objects(parts), np.zeros_like(aerated)
    for number in np.flatnonzero(volumes_ml[1:] > _SMALLEST_ML) + 1:
        box = tuple(slice(max(side.start - 4, 0), side.stop + 4) for side in boxes[number - 1])
        part = parts[box] == number
        core, rim = erode(part, np.ones(3, int)), dilate(part, np.array([0, 4, 4])) & ~part
        darkest_hu = _EMPHYSEMA_HU if volumes_ml[number] > _LARGE_ML else _LUNG_HU
        if (
            core.any()
            and np.median(hu[box][core]) > darkest_hu
            and (aerated & ~body)[box][rim].sum() < _OPEN * rim.sum()
        ):
            lungs[box] |= part
    return lungs


def lung_region(scan):
    """The aerated lungs of an upright scan, with their vessels, what grows on their walls, and a margin."""
    voxel_mm = np.array(scan.geometry.spacing_mm)
    radii = (_DENT_MM / (2 * voxel_mm)).astype(int) // 2
    return at_full_size(erode(dilate(find_aerated(scan.hu, voxel_mm), radii), radii - 1), scan.hu.shape)


def at_full_size(halved, shape):
    for axis, size in reversed([*enumerate(shape)]):
        halved = halved.take(np.minimum(np.arange(size) // 2, halved.shape[axis] - 1), axis)
    return halved


def _between(mask, axis):
    """Voxels with some of `mask` on both sides of them along an axis."""
    after = np.flip(np.logical_or.accumulate(np.flip(mask, axis), axis), axis)
    return np.logical_or.accumulate(mask, axis) & after


def _halved(hu):
    for axis in range(3):
        along = np.moveaxis(hu, axis, 0)
        hu = np.moveaxis((along[:-1:2] + along[1::2]) / 2, 0, axis) if len(along) > 1 else hu
    return hu


def find_skeleton(hu, voxel_mm, certain=False):
    """Where there is bone, with its marrow and the holes in it, and without discs or the spinal canal.

    By default it errs towards too much: patchy contrast and heavy calcification can pass for bone. With
    `certain` it keeps only the spine, the pelvis and what touches them, and may lose a loose rib.
    """
    smooth = _smoothed(np.clip(hu, -1000, 2000).astype(np.int16))
    skeleton = _cortex(smooth, voxel_mm, certain)
    if skeleton.any():
        box = Region.around(dilate(skeleton, reach(4, voxel_mm))).box
        skeleton[box] = _filled(skeleton[box], smooth[box], voxel_mm)
    return skeleton


def _filled(cortex, smooth, voxel_mm):
    within = partial(reach, voxel_mm=voxel_mm)
    one, two = within((0, 1, 1)), within((0, 2, 2))
    wall = dilate(cortex, two) & (smooth > _CORTEX_HU - 20)
    # The cortex of a vertebral body has gaps, so it is bridged along rows and columns, not flooded.
    thick = dilate(wall, within(2))
    between = erode(box_closing(thick, within((0, 24, 0))) & box_closing(thick, within((0, 0, 28))), two)
    broad = _smoothed(_smoothed(smooth))
    solid = box_closing(wall | (between & (broad > _MARROW_HU)), one)
    hollow = between & ~solid
    canal = dilate(_long(erode(hollow, two) & (smooth > -40), voxel_mm), within(4))
    holes = hollow & box_closing(solid, within((20, 0, 0))) & ~canal
    # A disc lies close between its end plates, and has no wall as close in its own plane.
    along, across = (-box_opening(-broad, within(mm)) - broad for mm in ((6, 0, 0), (0, 7, 7)))
    return (solid | holes) & ~((along > _DISC_DEPTH_HU) & (along > 2 * across) & (broad < _CORTEX_HU))


def _smoothed(values):
    """Whole numbers under a 3x3 binomial filter in each slice."""
    values = values.copy()
    values[:, 1:-1] = (values[:, :-2] + 2 * values[:, 1:-1] + values[:, 2:]) >> 2
    values[..., 1:-1] = (values[..., :-2] + 2 * values[..., 1:-1] + values[..., 2:]) >> 2
    return values


def _cortex(smooth, voxel_mm, certain):
    across = reach((0, 4, 4), voxel_mm)
    tissue = np.maximum(smooth, 0)
    # The table's shell is a ridge too, but has no flesh around it.
    ridges = box_opening(smooth > -400, across) & (smooth > _CORTEX_HU)
    ridges &= tissue - box_opening(tissue, across) > _RIDGE_HU
    labels, count = ndimage.label(ridges)
    own = labels[ridges]
    sizes = np.bincount(own, minlength=count + 1)
    dense = np.bincount(own, smooth[ridges] > _DENSE_HU, count + 1)
    sizes[(sizes * np.prod(voxel_mm) < _LEAST_MM3) | (dense < _LEAST_DENSE_SHARE * sizes)] = 0
    ridges[ridges] = (sizes > (_CERTAIN_SHARE * sizes.max() if certain else 0))[own]
    return ridges


def _long(mask, voxel_mm):
    """The connected parts that span too many slices for a hole in one bone."""
    labels, _ = ndimage.label(mask)
    spans_mm = [(box[0].stop - box[0].start) * voxel_mm[0] for box in ndimage.find_objects(labels)]
    mask[mask] = (np.array([0, *spans_mm]) > _LONGEST_HOLE_MM)[labels[mask]]
    return mask
