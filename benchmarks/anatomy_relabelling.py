"""A network's labels of a training scan, corrected by what must hold of any body."""

import numpy as np
from scipy import ndimage

from benchmarks.anatomy_registration import VOXEL_MM
from tomolens.core.regions import box_closing, box_opening, dilate, erode, reach
from tomolens.tasks.anatomy.structures import IS_BONE, IS_LUNG, LABELS, lookup

SPINE, STERNUM, PELVIS, LIMB = (LABELS[name] for name in ("spine", "sternum", "pelvis", "limb"))
LUNG, BONE, IGNORED = (LABELS[name] for name in ("lung", "bone", "ignored"))
IS_RIB, IS_SHOULDER = lookup("rib_left", "rib_right"), lookup("shoulder_girdle_left", "shoulder_girdle_right")
VOXEL_ML = VOXEL_MM.prod() / 1000
# In the steps of `Anatomy.logits`: a logit of 1.
SURE = 16
CORTEX_HU, DENSE_HU = 170, 330


def within(mm):
    return reach(mm, VOXEL_MM)


def nearest_labels(labels):
    """For each voxel the nearest label, and its distance in mm. Both are found on a grid of 3 mm."""
    coarse = labels[:, ::2, ::2]
    distances_mm, indices = ndimage.distance_transform_edt(coarse == 0, VOXEL_MM[0], return_indices=True)
    rows, columns = labels.shape[1:]
    return [
        one.repeat(2, 1).repeat(2, 2)[:, :rows, :columns] for one in (coarse[tuple(indices)], distances_mm)
    ]


def pieces_over(mask, least_ml):
    numbers, _ = ndimage.label(mask)
    return mask & (np.bincount(numbers.ravel()) * VOXEL_ML > least_ml)[numbers]


def pieces_touching(mask, seeds):
    numbers, count = ndimage.label(mask)
    return mask & (np.bincount(numbers[seeds], minlength=count + 1) > 0)[numbers]


def fill_slices(mask):
    return ndimage.binary_fill_holes(mask, ndimage.generate_binary_structure(2, 1)[None])


def correct_bones(hu, found, logits, region):
    """Labels of bone, and of what is ignored. `region` is what the scan shows, as `body_region` gives it."""
    labels, smooth = found * IS_BONE[found], ndimage.uniform_filter(hu, (1, 3, 3))
    # The network spills into cartilage and muscle where no label has yet told it not to.
    enclosed = fill_slices(box_closing((smooth > CORTEX_HU) | (hu > DENSE_HU), within((3, 5, 5))))
    slender = IS_RIB[labels] | IS_SHOULDER[labels] | (labels == STERNUM)
    spilt = slender & ~dilate(enclosed, within((0, 1.5, 1.5)))
    labels[spilt] = 0
    if region == "limb":
        labels[labels > 0] = LIMB
    elif region == "shoulder":
        labels[labels == PELVIS] = BONE
    elif region != "hip":
        _drop_aorta(labels)
        _correct_trunk(labels, region)
    if region in ("hip", "thighs"):
        _name_hips(labels, keep_heads=region == "thighs")
    labels[~pieces_over(labels > 0, 0.7)] = 0

    bone = labels > 0
    edge = dilate(bone, np.ones(3, int)) & ~erode(bone, np.array([0, 1, 1]))
    doubtful = edge & (np.abs(logits) < SURE) & ~IS_LUNG[found] & (hu > -30)
    # Dense voxels that run on from a bone may be more of it, and so may thin ribs that have faded.
    doubtful |= dilate(bone, within(4)) & ~bone & (hu > DENSE_HU)
    doubtful |= spilt & (smooth > 90) & (logits > 2 * SURE) & dilate(bone, within(6))
    if region not in ("limb", "hip", "shoulder"):
        doubtful |= _behind_the_breast(hu, found) & (labels == 0) & (smooth > 70)
    labels[doubtful] = IGNORED
    labels[edge & bone & (hu < -120)] = 0
    return labels


def _behind_the_breast(hu, found):
    """Where the sternum lies. The network misses a thin one, which must not be learned as background."""
    middle, half_width = int(np.median(np.nonzero(found == SPINE)[2])), within(33)[2]
    strip = np.zeros(hu.shape, bool)
    columns = np.s_[IS_LUNG[found].any((1, 2)), :, middle - half_width : middle + half_width]
    strip[columns] = np.cumsum(hu[columns] > 0, axis=1) <= within(18)[1]
    return strip


def _drop_aorta(labels):
    """A round piece of "spine" that lies wholly in front of the vertebral bodies."""
    cores = box_opening(labels == SPINE, within((0, 4.5, 4.5)))
    slices = np.flatnonzero(cores.any((1, 2)))
    fronts = ndimage.median_filter(cores[slices].any(2).argmax(1), 61, mode="reflect")
    for index, front in zip(slices, fronts, strict=True):
        numbers, _ = ndimage.label(cores[index])
        for number, (rows, _) in enumerate(ndimage.find_objects(numbers), 1):
            if rows.stop < front + within(6)[1]:
                labels[index][dilate(numbers == number, within(4.5)[1:]) & (labels[index] == SPINE)] = 0


def _correct_trunk(labels, region):
    """What the network misnames in a trunk is nearly always contrast or cartilage."""
    heights = np.arange(len(labels))[:, None, None]
    spine = labels == SPINE
    column = pieces_over(box_opening(spine, within((0, 3, 3))), 25)
    far = spine & ~dilate(column, within((15, 30, 30)))
    beside = dilate(column, within((9, 36, 36)))
    pelvis, limbs = labels == PELVIS, labels == LIMB
    hips = np.zeros_like(pelvis)
    if region in ("pelvis", "thighs"):
        hips = pieces_over(pelvis, 60) | pieces_touching(pelvis, pelvis & (heights == 0))
    crest = np.flatnonzero(hips.any((1, 2))).max(initial=-1)
    is_arm = dilate(pieces_over(IS_SHOULDER[labels], 10), within(30)) | pieces_over(limbs, 15)
    labels[far | (pelvis & ~hips & (heights > crest) & ~is_arm) | (limbs & ~is_arm & (heights > crest))] = 0
    labels[pelvis & ~hips & is_arm & (heights > crest)] = BONE
    ribs = IS_RIB[labels]
    # A lumbar transverse process passes for a stump of rib.
    stumps = ribs & ~pieces_over(ribs, 1.5) & (heights < len(labels) - 6)
    labels[stumps] = np.where(beside, SPINE, IGNORED)[stumps]
    shoulders = IS_SHOULDER[labels]
    labels[shoulders & ~pieces_over(shoulders, 3) & (heights > crest)] = IGNORED
    if region != "chest" and not pieces_over(labels == STERNUM, 20).any():
        labels[labels == STERNUM] = IGNORED


def _name_hips(labels, keep_heads):
    """A femur is what grows from the lowest slice, until it meets the pelvis at the hip joint."""
    bone = (labels > 0) & (labels != IGNORED)
    lowest = np.flatnonzero(bone.any((1, 2)))[0]
    seeds = np.zeros_like(bone)
    seeds[lowest : lowest + 2] = bone[lowest : lowest + 2]
    femurs = seeds[: lowest + 2]
    for top in range(lowest + 3, len(bone) + 1):
        grown = pieces_touching(bone[:top], seeds[:top])
        if (grown[:-1] & ~femurs).sum() * VOXEL_ML > 1.5:
            break
        femurs = grown
    below, joint = np.s_[: len(femurs)], np.s_[len(femurs) : len(femurs) + 20]
    labels[below] = np.where(bone[below], np.where(femurs, LIMB, PELVIS), labels[below])
    doubtful = ~np.isin(labels[joint], (PELVIS, LIMB)) if keep_heads else True
    labels[joint][bone[joint] & doubtful] = BONE


def correct_lungs(hu, found, logits, aerated, lobes):
    """Labels of lung, and of what is ignored. `aerated` is by the rules, and `lobes` from the fissures."""
    lung, seeds = IS_LUNG[found], aerated.copy()
    body = fill_slices(box_opening(hu > -500, within((0, 4, 4))))
    seeds[-1] |= body[-1] & (hu[-1] < -500)
    lung = pieces_touching(lung, seeds & lung)
    airless = lung & ~dilate(lung & (hu < -400), within(9))
    if lobes is not None:
        lung |= (lobes > 0) & aerated & (logits > -3 * SURE)
    lung = fill_slices(lung)
    labels = lung * np.uint8(LUNG)
    if lobes is not None:
        labels[lung] = nearest_labels(lobes)[0][lung]
    # Whether a dent in the lung is a tumour or the mediastinum, and an airless part lung, is not known.
    dents = box_opening(box_closing(lung, within((12, 15, 15))) & ~lung & (hu > -100), within(3))
    edge = dilate(lung, np.ones(3, int)) & (np.abs(logits) < SURE) & (hu > -700)
    labels[airless | edge | (dents & (logits > -2 * SURE))] = IGNORED
    return labels
