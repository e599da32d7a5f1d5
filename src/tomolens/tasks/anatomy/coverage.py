"""What a scan does not show of the lungs or the skeleton, and why."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from tomolens.core.arrays import Array
from tomolens.core.findings import Mask
from tomolens.core.padding import padding_mask
from tomolens.core.regions import box_opening, dilate, reach
from tomolens.tasks.anatomy.anatomy import Anatomy, Tissue
from tomolens.tasks.anatomy.metal import METAL_HU, hidden_by_metal
from tomolens.tasks.anatomy.regridding import labels_on
from tomolens.tasks.anatomy.structures import group_of, in_words, is_lung, side_of

# Less than this is a tip that only touches the edge.
_LEAST_CUT_CM2 = {"lung": 6.0, "bone": 0.5}
_LEAST_HIDDEN_ML = {"lung": 5.0, "bone": 0.5}
# Lung has so much contrast that streaks hide it only close to their source.
_STREAKS_IN_LUNG_MM = (3.0, 4.5, 4.5)
# A lung with less than this is not in the scan.
_ABSENT_ML = 10.0
# Lung this dense, in patches too thick and large for vessels or nodules, hides what lies in it.
_DENSE_HU, _DENSE_RADIUS_MM, _LEAST_DENSE_ML = -450, 6.0, 50.0
# Resampling mixes the padding into the first voxel beside it, so a cut is measured in the second.
_RIM_VOXELS = 2


@dataclass(frozen=True)
class Coverage:
    """Attributes:
    notes: A sentence for each reason why some of the tissue cannot be judged.
    whole: Whether the scan holds all of the tissue, uncut. For lungs, that means both.
    dense_ml: The lung that is too dense for a lesion to show in it.
    """

    notes: tuple[str, ...]
    whole: bool
    dense_ml: float = 0.0


def coverage_of(anatomy: Anatomy, tissue: Tissue, hidden: Mask | None = None) -> Coverage:
    """Name each lung or bone that the scan's ends, its field of view, missing slices or metal cut off.

    Args:
        hidden: What metal hides, on any grid, if the caller has found that already.
    """
    if not anatomy.volume_ml(tissue):
        return Coverage((f"No {tissue} was found in the scan.",), False)
    parts = {label: _part(name) for label, name in anatomy.names_of(tissue).items()}

    def sizes(labels: Array, weights: Array | float, least: float, unit: str) -> str:
        """Such as "the left lung (12 cm²) and the right lung (30 cm²)"."""
        counts = np.bincount(labels.ravel(), np.broadcast_to(weights, labels.shape).ravel())
        totals = Counter[str]()
        for label in parts.keys() & range(len(counts)):
            totals[parts[label]] += counts[label]
        return _listed([f"{part} ({_figure(size)} {unit})" for part, size in totals.items() if size >= least])

    cuts = [
        f"{cause} cuts through {cut}."
        for cause, labels, areas_cm2 in _cut_faces(anatomy)
        if (cut := sizes(labels, areas_cm2, _LEAST_CUT_CM2[tissue], "cm²"))
    ]
    grid, notes = anatomy.grid, list(cuts)
    if tissue == "lung":
        notes += _absent_lungs(anatomy)
    whole, dense_ml = not notes, 0.0
    if hidden:
        metal = labels_on(grid.geometry, hidden) > 0
    elif tissue == "bone":
        metal = hidden_by_metal(grid.hu, grid.geometry.spacing_mm)
    else:
        metal = dilate(grid.hu > METAL_HU, reach(_STREAKS_IN_LUNG_MM, grid.geometry.spacing_mm))
    if covered := sizes(anatomy.labels[metal], anatomy.voxel_ml, _LEAST_HIDDEN_ML[tissue], "ml"):
        notes.append(f"Metal or undiluted contrast hides part of {covered}.")
    if tissue == "lung":
        dense = anatomy.inside("lung") & (grid.hu > _DENSE_HU)
        dense = box_opening(dense, reach(_DENSE_RADIUS_MM, grid.geometry.spacing_mm))
        dense_ml = float(np.count_nonzero(dense) * anatomy.voxel_ml)
        if airless := sizes(anatomy.labels[dense], anatomy.voxel_ml, _LEAST_DENSE_ML, "ml"):
            notes.append(f"Part of {airless} is so dense that a lesion within it may not show.")
    return Coverage(tuple(notes), whole, dense_ml)


def _cut_faces(anatomy: Anatomy) -> Iterator[tuple[str, Array, Array | float]]:
    """Each thing that may cut, the labels on its face, and the area in cm² that each of those stands for."""
    labels, hu = anatomy.labels, anatomy.grid.hu
    along, down, across = anatomy.grid.geometry.spacing_mm
    yield "The top of the scan", labels[-1], down * across / 100
    yield "The bottom of the scan", labels[0], down * across / 100

    blank = np.ptp(hu, axis=(1, 2)) < 1
    beside = dilate(blank, np.array([_RIM_VOXELS])) & ~dilate(blank, np.array([_RIM_VOXELS - 1]))
    # A gap has two faces, which are the same cut.
    yield "A gap between the slices", labels[beside], down * across / 100 / 2

    # The field is the same in every slice, whereas air may pass for padding in some.
    outside = np.pad(padding_mask(np.rint(hu.max(0))), 1, constant_values=True)
    inner, outer = (dilate(outside, np.full(2, voxels)) for voxels in (_RIM_VOXELS, _RIM_VOXELS - 1))
    yield "The edge of the field of view", labels[:, (inner & ~outer)[1:-1, 1:-1]], along * down / 100


def _absent_lungs(anatomy: Anatomy) -> list[str]:
    volumes = anatomy.volumes_ml("lung").items()
    sides = {side: sum(ml for name, ml in volumes if side_of(name) == side) for side in ("left", "right")}
    if not any(sides.values()):
        return []
    return [f"No {side} lung was found in the scan." for side, ml in sides.items() if ml < _ABSENT_ML]


def _part(name: str) -> str:
    """What a note calls the whole lung, or the group of bones, that a structure belongs to."""
    group, side = group_of(name) or name, side_of(group_of(name) or name)
    if is_lung(name):
        group, side = "lung", side_of(name)
    noun = in_words(group).removesuffix(f", {side}")
    noun = {"rib": "ribs", "limb": "limbs", "bone": "skeleton"}.get(noun, noun)
    return f"the {side} {noun}" if side else f"the {noun}"


def _figure(size: float) -> str:
    return f"{size:,.0f}" if size >= 10 else f"{size:.1f}"


def _listed(items: list[str]) -> str:
    return " and ".join(filter(None, [", ".join(items[:-1]), *items[-1:]]))
