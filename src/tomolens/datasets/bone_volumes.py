"""Training patches for the bone lesion finder: real skeletons, with their own lesions and simulated ones."""

from collections.abc import Sequence

import numpy as np
from pydantic import Field

from tomolens.anatomy.boxes import dilated, eroded
from tomolens.anatomy.skeleton import GRID_MM
from tomolens.core.arrays import Array, Hu
from tomolens.core.wording import several
from tomolens.datasets.bone_hosts import BONE, LESION, NEAR_BONE, UNTAUGHT, Host
from tomolens.datasets.sampling import DataSettings, Sample, stacked
from tomolens.datasets.volume_patches import Pose, as_another_scanner
from tomolens.simulate.bone_lesions import (
    insert_calcification,
    insert_lesion,
    insert_sham,
    marrow,
    random_form,
)
from tomolens.simulate.bone_textures import Imaging, noise_hu

_EDGE, _RIM, _SKIN = (1, 2, 2), np.array([1, 2, 2]), np.array([0, 1, 1])
_THICKEST_MM, _TRIES = 4.0, 2
# The share of marrow around a voxel that lies deep in it.
_DEEP = 0.9
_OTHER_SHARE, _SHAM_SHARE, _CALCIFIED_SHARE, _CUT_SHARE = 0.1, 0.2, 0.15, 0.03


class BoneData(DataSettings):
    """Attributes:
    depth: The slices of a patch.
    voxel_mm: The network's grid.
    inserted: The most lesions that are simulated in a patch.
    real_share: The share of patches placed at outlined lesions, where the data has any.
    mined_share: The share of the rest placed at the false marks of the model being fine-tuned.
    false_per_scan: The false marks in a validation scan that the default threshold allows.
    """

    patch: int = Field(default=40, ge=16, le=512)
    depth: int = Field(default=24, ge=1, le=256)
    voxel_mm: tuple[float, float, float] = GRID_MM
    inserted: int = Field(default=4, ge=0)
    real_share: float = Field(default=0.5, ge=0, le=1)
    false_per_scan: float = Field(default=2.0, ge=0)
    mined_share: float = Field(default=0.25, ge=0, le=1)


class BoneVolumes:
    """`target` numbers the lesions. `assessed` is where their outlines are taught. `weight` is where finding
    them is, and leaves out each one's uncertain border.
    """

    def __init__(self, hosts: Sequence[Host], settings: BoneData) -> None:
        self.hosts, self.settings = hosts, settings
        self.shape = (settings.depth, settings.patch, settings.patch)
        self._real = [(host, voxels) for host in hosts for voxels in host.arrays["lesions"].copy()]
        sizes = np.array([np.count_nonzero(host.arrays["labels"][::3, ::4, ::4] >= BONE) for host in hosts])
        # Thick slices show less, and a long scan is still only one patient.
        shares = np.sqrt(sizes + 1) / [max(host.thickness_mm, 3.0) for host in hosts]
        self._shares = shares / shares.sum()
        self.slices = sum(len(host.arrays["hu"]) for host in hosts)
        parts = [several(len(self._real), "outlined lesion")] * bool(self._real)
        parts += ["simulated lesions"] * bool(settings.inserted)
        self.description = f"{several(len(hosts), 'scan')} with {' and '.join(parts)}"

    def batch(self, rng: np.random.Generator, size: int) -> Sample:
        return stacked([self._patch(rng) for _ in range(size)])

    def _where(self, rng: np.random.Generator) -> tuple[Host, Array, bool]:
        """A voxel of a host, and whether it was chosen for what is there, which no lesion must then cover."""
        if self._real and rng.random() < self.settings.real_share:
            host, voxels = self._real[rng.integers(len(self._real))]
            return host, voxels[rng.integers(len(voxels))], True
        host = self.hosts[rng.choice(len(self.hosts), p=self._shares)]
        if len(host.mistakes) and rng.random() < self.settings.mined_share:
            return host, host.mistakes[int(len(host.mistakes) * rng.random() ** 2)], True
        other = len(host.arrays["other"]) and rng.random() < _OTHER_SHARE
        places = host.arrays["other" if other else "bone"]
        return host, places[rng.integers(len(places))], False

    def _patch(self, rng: np.random.Generator) -> Sample:
        host, spot, kept = self._where(rng)
        voxel_mm = self.settings.voxel_mm
        centre = spot + rng.uniform(-0.2, 0.2, 3) * self.shape
        flips = (False, False, self.settings.flips)
        pose = Pose.random(rng, centre, self.shape, voxel_mm, 35, 20, 1.25, flips, stretch=1.18)
        hu, labels = pose.cut(host.arrays["hu"]), pose.cut(host.arrays["labels"], order=0, fill=UNTAUGHT)
        imaging = Imaging(voxel_mm, max(host.thickness_mm, voxel_mm[0]), noise_hu(hu))
        bone, target = labels == BONE, np.zeros(self.shape, np.uint8)
        if (real := labels >= LESION).any():
            target[real] = np.unique(labels[real], return_inverse=True)[1].clip(max=200) + 1
        _as_another_patient(hu, bone, imaging, rng)
        taken = target > 0
        if kept:
            taken[tuple(np.clip(np.rint(pose.within(spot)).astype(int), 0, np.array(self.shape) - 1))] = True
        self._simulate(hu, bone, target, taken, imaging, rng)

        if rng.random() < _CALCIFIED_SHARE:
            clear = (labels == NEAR_BONE) & (np.abs(hu) < 150) & ~dilated(bone | taken, 2 * _RIM)
            if len(places := np.argwhere(clear)):
                insert_calcification(hu, bone | taken, rng.choice(places), imaging, rng)

        assessed = (labels != UNTAUGHT) | (target > 0)
        if rng.random() < _CUT_SHARE:
            _cut_off(hu, target, rng)
        hu = as_another_scanner(hu, rng, _THICKEST_MM / voxel_mm[0] if host.thickness_mm < 2.6 else 1, 25)
        weight = np.zeros(self.shape, bool)
        inner = tuple(slice(edge, -edge) for edge in _EDGE)
        weight[inner] = ((assessed & ~dilated(target > 0, _RIM)) | eroded(target > 0, _SKIN))[inner]
        return {"input": hu[None], "target": target[None], "weight": weight[None], "assessed": assessed[None]}

    def _simulate(
        self, hu: Hu, bone: Array, target: Array, taken: Array, imaging: Imaging, rng: np.random.Generator
    ) -> None:
        seats, inner = marrow(hu, bone), (slice(2, -2), slice(4, -4, 2), slice(4, -4, 2))
        places = np.argwhere(seats[inner]) * (1, 2, 2) + (2, 4, 4)
        if not (len(places) and self.settings.inserted):
            return
        depths = imaging.blurred(seats, 2.5)[tuple(places.T)].astype(float)
        shares, deep = depths / depths.sum(), places[depths > _DEEP]
        if rng.random() < _SHAM_SHARE:
            insert_sham(hu, bone, rng.choice(places, p=shares), imaging, rng)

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
    hu += np.clip(2 * imaging.blurred(bone, 1.5) - 1, 0, 1) * marrow_hu


def _cut_off(hu: Hu, target: Array, rng: np.random.Generator) -> None:
    """Bone that ends where the field of view does, or a padded crop, is not destroyed."""
    axis = int(rng.integers(3))
    depth = int(rng.integers(1, max(hu.shape[axis] // 3, 2)))
    part = (slice(None),) * axis + (slice(depth) if rng.random() < 0.5 else slice(-depth, None),)
    hu[part], target[part] = rng.choice([0, -1000]), 0
