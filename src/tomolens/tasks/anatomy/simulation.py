"""What the few training scans lack, simulated into a patch: disease, contrast and small fields of view.

Each function changes `hu` in place. `labels` are numbered as in `structures.TRAINING_NAMES`.
"""

import numpy as np

from tomolens.core.arrays import Array, Hu
from tomolens.core.padding import AIR_HU
from tomolens.core.regions import dilate
from tomolens.tasks.anatomy.structures import IS_BONE, IS_LUNG, LABELS

Box = tuple[slice, ...]
_ONE_VOXEL = np.ones(3, int)
_LYTIC_SHARE = 0.7
_TISSUE_HU, _ENHANCED_HU = (15, 70), 70


def add_dense_lung(hu: Hu, labels: Array, voxel_mm: Array, rng: np.random.Generator) -> None:
    """Ground glass or consolidation, from a part of a lobe to a whole lung."""
    if found := _blob(IS_LUNG, labels, rng.uniform(30, 160), voxel_mm, rng):
        box, blob = found
        _fill_lung(hu[box], labels[box], blob, rng.uniform(-600, 20), rng)


def add_lung_mass(hu: Hu, labels: Array, voxel_mm: Array, rng: np.random.Generator) -> None:
    """A solid tumour, which the pleura bounds where it reaches it."""
    if found := _blob(IS_LUNG, labels, rng.uniform(6, 40), voxel_mm, rng):
        box, blob = found
        _fill_lung(hu[box], labels[box], blob, rng.uniform(*_TISSUE_HU), rng)


def add_bone_lesion(hu: Hu, labels: Array, voxel_mm: Array, rng: np.random.Generator) -> None:
    """A sclerotic lesion, or a lytic one that takes the cortex with it. Either stays bone."""
    if found := _blob(IS_BONE, labels, rng.uniform(5, 22), voxel_mm, rng):
        box, blob = found
        bone = IS_BONE[labels[box]]
        if rng.random() < _LYTIC_SHARE:
            level_hu = rng.uniform(*_TISSUE_HU)
            # The cortex blurs past the label's edge, and would outline the hole if it were left.
            blob *= bone | (dilate(bone, _ONE_VOXEL) & (hu[box] > level_hu))
            hu[box] += blob * (level_hu + 10 * rng.standard_normal(blob.shape, np.float32) - hu[box])
        else:
            hu[box] += blob * bone * np.maximum(rng.uniform(400, 1100) - hu[box], 0)


def scale_bone(hu: Hu, labels: Array, _: Array, rng: np.random.Generator) -> None:
    """Osteoporosis, or a denser skeleton."""
    bone = IS_BONE[labels]
    hu[bone] *= np.float32(rng.uniform(0.55, 1.4))


def raise_contrast(hu: Hu, labels: Array, _: Array, rng: np.random.Generator) -> None:
    """More of whatever is already bright outside the bones: blood, kidneys, bowel contents, cartilage."""
    soft = (hu > _ENHANCED_HU) & ~dilate(labels > 0, _ONE_VOXEL)
    hu[soft] += np.minimum(hu[soft] - _ENHANCED_HU, 200) * np.float32(rng.uniform(0.3, 3))


def add_contrast_pool(hu: Hu, labels: Array, voxel_mm: Array, rng: np.random.Generator) -> None:
    """A vein, a chamber or a loop of bowel full of contrast, or a calcification."""
    radius_mm = 3 * 9 ** rng.random()
    if found := _blob(np.arange(len(IS_BONE)) == 0, labels, radius_mm, voxel_mm, rng, longest=5):
        box, blob = found
        blob *= (hu[box] > -30) & ~dilate(labels[box] > 0, _ONE_VOXEL)
        hu[box] += blob * np.float32(200 * (12 if radius_mm < 10 else 4) ** rng.random())


def narrow_field(hu: Hu, labels: Array, voxel_mm: Array, rng: np.random.Generator) -> None:
    """A round field of view, as in a scan of the heart or the spine. Changes `labels` too."""
    radius_mm, sides_mm = rng.uniform(60, 130), np.multiply(hu.shape, voxel_mm)[1:]
    down, across = (
        np.arange(hu.shape[1 + k]) * voxel_mm[1 + k] - rng.uniform(0, sides_mm[k]) for k in (0, 1)
    )
    outside = np.hypot(down[:, None], across) > radius_mm
    hu[:, outside], labels[:, outside] = AIR_HU, 0


def crop(hu: Hu, labels: Array, _: Array, rng: np.random.Generator) -> None:
    """A few slices, or a small box, followed by the air that inference pads it with. Changes `labels` too."""
    slices, rows, columns = hu.shape
    beyond: list[Box] = [(slice(rng.integers(4, slices), None),)]
    if rng.random() < 0.5:
        beyond += [
            np.s_[:, rng.integers(rows // 2, rows) :],
            np.s_[:, :, rng.integers(columns // 2, columns) :],
        ]
    for part in beyond:
        hu[part], labels[part] = AIR_HU, 0


def _fill_lung(hu: Hu, labels: Array, blob: Hu, level_hu: float, rng: np.random.Generator) -> None:
    # Past the label's edge, or a dark line would be left along the pleura to give the answer away.
    lung = dilate(IS_LUNG[labels], _ONE_VOXEL) & (labels != LABELS["ignored"])
    lung &= IS_LUNG[labels] | (hu < -130)
    chosen = lung & (blob > 0) & (hu < level_hu)
    noise = rng.standard_normal(np.count_nonzero(chosen), np.float32) * rng.uniform(3, 25)
    hu[chosen] += blob[chosen] * (level_hu + noise - hu[chosen])


def _blob(
    among: Array,
    labels: Array,
    radius_mm: float,
    voxel_mm: Array,
    rng: np.random.Generator,
    longest: float = 1.4,
) -> tuple[Box, Hu] | None:
    """A lumpy ellipsoid with a soft edge, about a voxel whose label the table `among` allows."""
    tries = rng.integers(0, labels.shape, (60, 3))
    tries = tries[among[labels[tuple(tries.T)]]]
    if not len(tries):
        return None
    radii_mm = np.full(3, radius_mm) * rng.uniform(0.75, 1.1, 3)
    radii_mm[rng.integers(3)] *= rng.uniform(1, longest)
    centre, radii = tries[0], radii_mm / voxel_mm
    starts, stops = np.maximum(centre - 1.2 * radii, 0), np.minimum(centre + 1.2 * radii + 1, labels.shape)
    box = tuple(map(slice, starts.astype(int), stops.astype(int)))
    z, y, x = (
        ((axis - at) / r).astype(np.float32) for axis, at, r in zip(np.ogrid[box], centre, radii, strict=True)
    )
    first, second, third = rng.uniform(0, 2 * np.pi, 3).astype(np.float32)
    lumps = np.sin(4 * z + 3 * y + first) + np.sin(4 * y + 3 * x + second) + np.sin(4 * x + 3 * z + third)
    distance = np.sqrt(z**2 + y**2 + x**2) + 0.07 * lumps
    return box, np.clip((1 - distance) * np.float32(radius_mm / rng.uniform(2, 4)) + 0.5, 0, 1)
