"""From a scan to its anatomy, by the network or from a user's labels."""

import zlib
from dataclasses import dataclass
from itertools import pairwise
from os import PathLike
from weakref import WeakKeyDictionary

import numpy as np
from scipy import ndimage

from tomolens.core.arrays import Array, Hu
from tomolens.core.errors import TomolensError
from tomolens.core.findings import Mask
from tomolens.core.grids import section
from tomolens.core.padding import AIR_HU
from tomolens.core.parallel import track
from tomolens.core.regions import Region, box_opening, reach
from tomolens.core.resample import as_acquired
from tomolens.core.scan import Scan
from tomolens.core.units import require_hu
from tomolens.core.volumes import on_grid
from tomolens.models.loading import ModelChoice, load_model
from tomolens.models.runtime import Model
from tomolens.tasks.anatomy.anatomy import TISSUES, Anatomy
from tomolens.tasks.anatomy.coverage import coverage_of
from tomolens.tasks.anatomy.label_files import read_labels, version_of
from tomolens.tasks.anatomy.regridding import labels_on
from tomolens.tasks.anatomy.structures import LOBES, NAMES, is_bone, is_lung, side_of

AnatomyChoice = Anatomy | Mask | str | PathLike[str] | None

# The grid of a user's labels, which is TotalSegmentator's own.
_GIVEN_MM = (1.5, 1.5, 1.5)
# Labels are not this scan's lungs if their median is above the first, nor its bones if below the second.
_DENSEST_LUNGS_HU, _LIGHTEST_BONES_HU = -100, 60
_BLANK_HU, _BODY_HU, _THINNEST_BODY_MM = -900, -500, 4.0
# The network takes about 3 MB for each slice of a trunk.
_SLAB_SLICES = 160
# Logits are kept as whole numbers, in steps of a sixteenth, and no larger than matters at an edge.
_LOGIT_STEPS, _LARGEST_LOGIT = 16, 6
# A separate piece of lung or bone counts only if this much of it is beyond doubt.
_SURE_LOGIT, _LEAST_SURE_ML = 2.0, {"lung": 2.0, "bone": 0.1}

# A lung is one piece, so a far smaller one on the same side is air beside the body or in the bowel.
_LEAST_SHARE_OF_LUNG = 0.03
_LEFT_LOBES = sum(side_of(name) == "left" for name in LOBES)
_LAST_ANSWERS = WeakKeyDictionary[Scan, tuple[object, Anatomy]]()


@dataclass(frozen=True, eq=False, repr=False)
class AnatomyMask(Mask):
    """Lobes and bones on a scan's grid. `notes` say what the scan cuts off."""

    notes: tuple[str, ...] = ()


def find_anatomy(scan: Scan, model: ModelChoice = None) -> AnatomyMask:
    """The network's labels on the scan's own grid."""
    return as_mask(label_scan(scan, load_model(model, "anatomy")), scan)


def as_mask(anatomy: Anatomy, scan: Scan) -> AnatomyMask:
    """With the notes on the scan, on its coverage, and on how far the model suits it."""
    mask = anatomy.mask(scan.geometry)
    found = [tissue for tissue in TISSUES if anatomy.volume_ml(tissue)]
    notes = [note for tissue in found or TISSUES for note in coverage_of(anatomy, tissue).notes]
    notes += anatomy.model.notes_for(as_acquired(scan).geometry) if anatomy.model else ()
    return AnatomyMask(mask.labels, mask.geometry, mask.names, (*scan.notes, *notes))


def anatomy_of(scan: Scan, anatomy: AnatomyChoice = None) -> Anatomy:
    """The anatomy that a detector works with. Asking again about the same scan costs nothing.

    Args:
        anatomy: A user's labels of this scan: a path as for `label_files.read_labels`, or a `Mask` with
            names. By default the shipped network makes them.

    Raises:
        TomolensError: If the labels are not of this scan, or name no lobe and no bone.
    """
    if isinstance(anatomy, Anatomy):
        return anatomy
    if isinstance(anatomy, Mask):
        return _from_mask(scan, anatomy)
    # An array may be edited in place, and a file saved again, so both are part of the question.
    question = (zlib.crc32(scan.hu[::2, ::8, ::8].copy().data), anatomy and version_of(anatomy))
    asked, answer = _LAST_ANSWERS.get(scan, (None, None))
    if answer is None or asked != question:
        if anatomy:
            answer = _from_mask(scan, read_labels(anatomy, scan))
        else:
            answer = label_scan(scan, load_model(None, "anatomy"))
        _LAST_ANSWERS[scan] = question, answer
    return answer


def label_scan(scan: Scan, model: Model) -> Anatomy:
    """Run an anatomy network over the part of a scan that holds the patient."""
    require_hu(scan)
    assert model.preprocessing.voxel_mm
    grid = on_grid(_without_blank_ends(scan), model.preprocessing.voxel_mm)
    return label_grid(grid, model)


def label_grid(grid: Scan, model: Model) -> Anatomy:
    """`label_scan` for a scan that is on the network's grid already."""
    hu, voxel_mm = grid.hu, np.array(grid.geometry.spacing_mm)
    labels, logits = np.zeros(hu.shape, np.uint8), np.full(hu.shape, -_LARGEST_LOGIT * _LOGIT_STEPS, np.int8)
    # Opened, so that the table and the clothes do not count.
    body = box_opening(hu[::2] > _BODY_HU, reach(_THINNEST_BODY_MM, voxel_mm) * (0, 1, 1))
    if body.any():
        box = np.s_[
            :, *(slice(max(part.start - 4, 0), part.stop + 4) for part in Region.around(body).box[1:])
        ]
        _run_in_slabs(model, hu[box], labels[box], logits[box])
        _drop_doubtful_pieces(labels[box], logits[box], float(voxel_mm.prod()) / 1000)
    return Anatomy(grid, labels, NAMES, logits, model)


def _run_in_slabs(model: Model, hu: Hu, labels: Array, logits: Array) -> None:
    """Fills `labels` and `logits`, in bounded memory however long the scan."""
    multiple, halo = model.preprocessing.multiple, model.preprocessing.halo or 0
    edges = np.linspace(0, len(hu), -(-len(hu) // _SLAB_SLICES) + 1).astype(int)
    for start, stop in track(list(pairwise(edges)), "Anatomy", len(edges) - 1):
        first = max(start - halo, 0)
        slab = hu[first : stop + halo]
        padded = np.pad(slab, [(0, -side % multiple) for side in slab.shape], constant_values=AIR_HU)
        result = model.function(padded[None])[:, start - first : stop - first]
        kept = np.s_[:, : hu.shape[1], : hu.shape[2]]
        labels[start:stop], logits[start:stop] = (part[kept] for part in _decode(result))


def _decode(result: Array) -> tuple[Array, Array]:
    """Labels and logits from what `AnatomyUNet` gives for each block of 2x2 pixels."""
    lung, bone, lobes, bones = np.split(result, [4, 8, 8 + len(LOBES)])
    highest = np.maximum(lung, bone).clip(-_LARGEST_LOGIT, _LARGEST_LOGIT)
    logits = np.ceil(highest * _LOGIT_STEPS).astype(np.int8)
    lobe, part = _winner(lobes) + 1, _winner(bones) + 1 + len(LOBES)
    return _unfold(np.where(lung > bone, lobe, part) * (logits > 0)), _unfold(logits)


def _winner(logits: Array) -> Array:
    """`argmax` over the first axis, for which NumPy's own is several times slower."""
    highest, winner = logits.max(0), np.zeros(logits.shape[1:], np.uint8)
    for number in range(1, len(logits)):
        np.maximum(winner, (logits[number] == highest) * np.uint8(number), out=winner)
    return winner


def _unfold(blocks: Array) -> Array:
    _, slices, rows, columns = blocks.shape
    pixels = np.empty((slices, 2 * rows, 2 * columns), blocks.dtype)
    for number, values in enumerate(blocks):
        pixels[:, number // 2 :: 2, number % 2 :: 2] = values
    return pixels


def _drop_doubtful_pieces(labels: Array, logits: Array, voxel_ml: float) -> None:
    """Gas, contrast and calcium that half pass for lung or bone lie apart from the real ones."""
    sure, in_bone = logits > _SURE_LOGIT * _LOGIT_STEPS, labels > len(LOBES)
    for tissue, inside in zip(TISSUES, ((labels > 0) & ~in_bone, in_bone), strict=True):
        numbers, count = ndimage.label(inside)
        counted = inside & sure
        sure_ml = np.bincount(numbers[counted], minlength=count + 1) * voxel_ml
        dropped = sure_ml < _LEAST_SURE_ML[tissue]
        if tissue == "lung":
            left_ml = np.bincount(numbers[counted & (labels <= _LEFT_LOBES)], minlength=count + 1) * voxel_ml
            sides_ml = np.stack([left_ml, sure_ml - left_ml])
            dropped |= (sides_ml <= _LEAST_SHARE_OF_LUNG * sides_ml.max(1, keepdims=True)).all(0)
        inside[inside] = dropped[numbers[inside]]
        labels[inside], logits[inside] = 0, -_LOGIT_STEPS


def _without_blank_ends(scan: Scan) -> Scan:
    """Slices of air or of one value, as a converter pads with, would hide that the scan ends in the body."""
    scan = as_acquired(scan)

    def holds_something(index: int) -> bool:
        plane = scan.slice(index)
        return bool(plane.max() > max(_BLANK_HU, plane.min()))

    first = next(filter(holds_something, range(len(scan))), None)
    if first is None:
        return scan
    kept = range(first, next(filter(holds_something, reversed(range(len(scan))))) + 1)
    if len(kept) == len(scan):
        return scan
    return Scan(section(scan.geometry, kept), lambda index: scan.slice(kept[index]))


def _from_mask(scan: Scan, mask: Mask) -> Anatomy:
    if not mask.geometry.matches(scan.geometry):
        raise TomolensError("The labels in `anatomy` lie on another grid than this scan.")
    require_hu(scan)
    grid = on_grid(_without_blank_ends(scan), _GIVEN_MM)
    given = labels_on(grid.geometry, mask)
    known = [label for label in np.unique(given).tolist() if label in mask.names]
    known = [label for label in known if is_lung(mask.names[label]) or is_bone(mask.names[label])]
    if not known:
        raise TomolensError(
            "The labels in `anatomy` hold no lobe and no bone. They need TotalSegmentator's numbers, or "
            "names such as lung_upper_lobe_left in a labels.json beside them."
        )
    names = {label: mask.names[label] for label in known}
    anatomy = Anatomy(grid, given * np.isin(given, known), names)
    lung_hu, bone_hu = (grid.hu[anatomy.inside(tissue)] for tissue in TISSUES)
    if (lung_hu.size and np.median(lung_hu) > _DENSEST_LUNGS_HU) or (
        bone_hu.size and np.median(bone_hu) < _LIGHTEST_BONES_HU
    ):
        raise TomolensError(
            "The lobes or bones in `anatomy` do not lie on this scan's. Check that the labels are of this "
            "scan, and that their numbers are TotalSegmentator 2's or are named in a labels.json beside them."
        )
    return anatomy
