"""Training patches for the bone detector: real skeletons, with their own lesions and simulated ones."""

from collections.abc import Sequence

import numpy as np
from pydantic import Field

from tomolens.core.arrays import Array, Hu
from tomolens.core.errors import several
from tomolens.core.regions import dilate, erode
from tomolens.datasets.sampling import Sample
from tomolens.tasks.bones.backgrounds import BONE, IGNORED, LESION, NEAR_BONE
from tomolens.tasks.bones.insertion import (
    insert_calcification,
    insert_control,
    insert_lesion,
    marrow,
    random_form,
)
from tomolens.tasks.bones.skeleton import GRID_MM
from tomolens.tasks.bones.textures import Imaging, noise_hu
from tomolens.tasks.detection.backgrounds import Background, DetectorData, DetectorPatches
from tomolens.tasks.detection.patches import Pose, as_another_scanner

_EDGE, _RIM, _SKIN = (1, 2, 2), np.array([1, 2, 2]), np.array([0, 1, 1])
_THICKEST_MM, _TRIES = 4.0, 2
# The share of marrow around a voxel that lies deep in it.
_DEEP = 0.9
_OTHER_SHARE, _CONTROL_SHARE, _CALCIFIED_SHARE, _CUT_SHARE = 0.1, 0.2, 0.15, 0.03


class BoneData(DetectorData):
    voxel_mm: tuple[float, float, float] = GRID_MM
    inserted: int = Field(default=4, ge=0)
    real_share: float = Field(default=0.5, ge=0, le=1)
    mined_share: float = Field(default=0.25, ge=0, le=1)


class BoneVolumes(DetectorPatches):
    """`target` numbers the lesions. `assessed` is where their outlines are in the loss. `weight` is where
    finding them is, and leaves out each one's uncertain border.
    """

    def __init__(self, backgrounds: Sequence[Background], settings: BoneData) -> None:
        lesions = [
            (background, voxels)
            for background in backgrounds
            for voxels in background.arrays["lesions"].copy()
        ]
        sizes = np.array(
            [
                np.count_nonzero(background.arrays["labels"][::3, ::4, ::4] >= BONE)
                for background in backgrounds
            ]
        )
        # Thick slices show less, and a long scan is still only one patient.
        shares = np.sqrt(sizes + 1) / [max(background.thickness_mm, 3.0) for background in backgrounds]
        super().__init__(backgrounds, settings, shares, lesions, settings.real_share)
        self.slices = sum(len(background.arrays["hu"]) for background in backgrounds)
        parts = [several(len(self.lesions), "outlined lesion")] * bool(self.lesions)
        parts += ["simulated lesions"] * bool(settings.inserted)
        self.description = f"{several(len(backgrounds), 'scan')} with {' and '.join(parts)}"

    def ordinary_places(self, rng: np.random.Generator, background: Background) -> Array:
        other = len(background.arrays["other"]) and rng.random() < _OTHER_SHARE
        return background.arrays["other" if other else "bone"]

    def patch(self, rng: np.random.Generator, background: Background, spot: Array, kept: bool) -> Sample:
        voxel_mm = self.settings.voxel_mm
        centre = spot + rng.uniform(-0.2, 0.2, 3) * self.shape
        flips = (False, False, self.settings.flips)
        pose = Pose.random(rng, centre, self.shape, voxel_mm, 35, 20, 1.25, flips, stretch=1.18)
        hu, labels = (
            pose.cut(background.arrays["hu"]),
            pose.cut(background.arrays["labels"], order=0, fill=IGNORED),
        )
        imaging = Imaging(voxel_mm, max(background.thickness_mm, voxel_mm[0]), noise_hu(hu))
        bone, target = labels == BONE, np.zeros(self.shape, np.uint8)
        if (real := labels >= LESION).any():
            target[real] = np.unique(labels[real], return_inverse=True)[1].clip(max=200) + 1
        _as_another_patient(hu, bone, imaging, rng)
        taken = target > 0
        if kept:
            taken[tuple(np.clip(np.rint(pose.within(spot)).astype(int), 0, np.array(self.shape) - 1))] = True
        self._simulate(hu, bone, target, taken, imaging, rng)

        if rng.random() < _CALCIFIED_SHARE:
            clear = (labels == NEAR_BONE) & (np.abs(hu) < 150) & ~dilate(bone | taken, 2 * _RIM)
            if len(places := np.argwhere(clear)):
                insert_calcification(hu, bone | taken, rng.choice(places), imaging, rng)

        assessed = (labels != IGNORED) | (target > 0)
        if rng.random() < _CUT_SHARE:
            _cut_off(hu, target, rng)
        hu = as_another_scanner(
            hu, rng, _THICKEST_MM / voxel_mm[0] if background.thickness_mm < 2.6 else 1, 25
        )
        weight = np.zeros(self.shape, bool)
        inner = tuple(slice(edge, -edge) for edge in _EDGE)
        weight[inner] = ((assessed & ~dilate(target > 0, _RIM)) | erode(target > 0, _SKIN))[inner]
        return {"input": hu[None], "target": target[None], "weight": weight[None], "assessed": assessed[None]}

    def _simulate(
        self, hu: Hu, bone: Array, target: Array, taken: Array, imaging: Imaging, rng: np.random.Generator
    ) -> None:
        seats, inner = marrow(hu, bone), (slice(2, -2), slice(4, -4, 2), slice(4, -4, 2))
        places = np.argwhere(seats[inner]) * (1, 2, 2) + (2, 4, 4)
        if not (len(places) and self.settings.inserted):
            return
        depths = imaging.blur(seats, 2.5)[tuple(places.T)].astype(float)
        shares, deep = depths / depths.sum(), places[depths > _DEEP]
        if rng.random() < _CONTROL_SHARE:
            insert_control(hu, bone, rng.choice(places, p=shares), imaging, rng)

        def add(sites: Array, mineral: float, scale: float) -> None:
            form = random_form(rng)
            tries = (insert_lesion(hu, bone, at, imaging, rng, form, taken, mineral, scale) for at in sites)
            if lesion := next(filter(None, tries), None):
                box, inside = lesion.box, lesion.inside
                target[box][inside], taken[box][inside] = target.max() + 1, True

        # Most real lesions that are easily missed are small and faint, in a vertebral body or the pelvis.
        for _ in range(faint := min(len(deep) // 25, self.settings.inserted // 2)):
            add(rng.choice(deep, _TRIES), rng.uniform(0.25, 0.7), 0.65)
        # One rib has room for one lesion, and a vertebra for more.
        most = min(self.settings.inserted - faint, 1 + len(places) // 60)
        for _ in range(min(int(rng.integers(2 * self.settings.inserted)), most)):
            # Dense lesions are soon learned, so training draws a few more faint ones.
            add(rng.choice(places, _TRIES, p=shares), min(rng.uniform(0.45, 1.7), 1), 1)


def _as_another_patient(hu: Hu, bone: Array, imaging: Imaging, rng: np.random.Generator) -> None:
    """Denser or thinner bone, and marrow with more or less fat, in place."""
    hu += np.maximum(hu - 60, 0) * np.float32(rng.triangular(-0.35, 0, 0.6))
    marrow_hu = rng.normal(0, 28) + imaging.texture(rng, hu.shape, 9.0) * np.float32(rng.uniform(0, 16))
    hu += np.clip(2 * imaging.blur(bone, 1.5) - 1, 0, 1) * marrow_hu


def _cut_off(hu: Hu, target: Array, rng: np.random.Generator) -> None:
    """Bone that ends where the field of view does, or a padded crop, is not destroyed."""
    axis = int(rng.integers(3))
    depth = int(rng.integers(1, max(hu.shape[axis] // 3, 2)))
    part = (slice(None),) * axis + (slice(depth) if rng.random() < 0.5 else slice(-depth, None),)
    hu[part], target[part] = rng.choice([0, -1000]), 0
