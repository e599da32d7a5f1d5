"""Training patches for the nodule finder: real lungs, with real nodules blended in."""

from collections.abc import Sequence
from functools import lru_cache

import numpy as np
from pydantic import Field

from tomolens.core.arrays import Array
from tomolens.core.errors import TomolensError
from tomolens.core.wording import several
from tomolens.datasets.nodule_crops import Crop
from tomolens.datasets.nodule_hosts import Host, donor_of
from tomolens.datasets.sampling import DataSettings, Sample, stacked
from tomolens.datasets.volume_patches import Pose, as_another_scanner
from tomolens.simulate.nodule_placing import insert_nodule

_EDGE = np.array([2, 3, 3])
_THICKEST_MM = 3.0


class NoduleData(DataSettings):
    """Attributes:
    depth: The slices of a patch.
    voxel_mm: The network's grid.
    inserted: How many nodules are blended into a patch, where the data has crops.
    real_share: The share of patches placed at a scan's own nodules. Without crops it is at least half.
    mined_share: The share placed at the false marks of the model being fine-tuned.
    false_per_scan: The false marks in a validation scan that the default threshold allows.
    """

    patch: int = Field(default=40, ge=16, le=256)
    depth: int = Field(default=24, ge=16, le=256)
    voxel_mm: tuple[float, float, float] = (1.5, 1.0, 1.0)
    inserted: int = Field(default=2, ge=0)
    real_share: float = Field(default=0.3, ge=0, le=1)
    mined_share: float = Field(default=0.45, ge=0, le=1)
    false_per_scan: float = Field(default=2.0, ge=0)


class NoduleVolumes:
    """`target` numbers the core of each nodule. Its rim, doubtful marks and all but lung are left out."""

    def __init__(self, hosts: Sequence[Host], crops: Sequence[Crop], settings: NoduleData) -> None:
        self.hosts, self.crops, self.settings = hosts, crops, settings
        self.shape, self.voxel_mm = (
            (settings.depth, settings.patch, settings.patch),
            np.array(settings.voxel_mm),
        )
        self._real = [(host, mark[:3]) for host in hosts for mark in host.marks if mark[4]]
        sizes = np.array([np.count_nonzero(host.arrays["region"][::4, ::4, ::4]) for host in hosts])
        self._shares = sizes / sizes.sum()
        self._donor = lru_cache(4096)(lambda crop: donor_of(crop, self.voxel_mm))
        self._indices = np.indices(self.shape, np.float32, sparse=True)
        if not (self._real or crops):
            raise TomolensError("No nodule is marked in the scans to train on.")
        self.slices = len(self._real) + len(crops)
        self.description = f"{several(len(hosts), 'scan')} with {several(len(self._real), 'marked nodule')}"
        if crops:
            self.description += f", and {several(len(crops), 'real nodule')} blended into them"

    def batch(self, rng: np.random.Generator, size: int) -> Sample:
        return stacked([self._patch(rng) for _ in range(size)])

    def _where(self, rng: np.random.Generator) -> tuple[Host, Array]:
        settings = self.settings
        if self._real and rng.random() < (
            settings.real_share if self.crops else max(settings.real_share, 0.5)
        ):
            return self._real[rng.integers(len(self._real))]
        host = self.hosts[rng.choice(len(self.hosts), p=self._shares)]
        if len(host.mistakes) and rng.random() < settings.mined_share:
            return host, host.mistakes[int(len(host.mistakes) * rng.random() ** 2)]
        places = host.arrays["bright" if len(host.arrays["bright"]) and rng.random() < 0.6 else "anywhere"]
        return host, places[rng.integers(len(places))]

    def _patch(self, rng: np.random.Generator) -> Sample:
        host, spot = self._where(rng)
        centre = spot + rng.uniform(-0.25, 0.25, 3) * self.shape
        pose = Pose.random(rng, centre, self.shape, self.voxel_mm, zoom=1.3)
        hu, weight = pose.cut(host.arrays["hu"]), np.zeros(self.shape, np.float32)
        inner = tuple(slice(edge, -edge) for edge in _EDGE)
        weight[inner] = pose.cut(host.arrays["region"], order=0)[inner]
        marks = np.column_stack([pose.within(host.marks[:, :3]), host.marks[:, 3:]])
        marks[:, 3] /= np.cbrt(abs(np.linalg.det(pose.matrix)))
        marks = marks[(np.abs(marks[:, :3] - np.array(self.shape) / 2) < self.shape).all(1)]
        if self.crops:
            marks = self._with_nodules(rng, hu, weight, marks, pose.within(spot), host.thickness_mm)
        target = np.zeros(self.shape, np.float32)
        for number, (*index, diameter_mm, counts) in enumerate(marks, 1):
            offsets = zip(self._indices, index, self.voxel_mm, strict=True)
            distance_mm = np.sqrt(
                sum(np.square((axis - at) * mm, dtype=np.float32) for axis, at, mm in offsets)
            )
            core = (distance_mm < max(1.7, 0.22 * diameter_mm)) & (weight > 0) & bool(counts)
            weight[(distance_mm < 0.6 * diameter_mm + 2.5) & ~core & (target == 0)] = 0
            target[core] = number
        thickest = _THICKEST_MM / self.voxel_mm[0] if host.thickness_mm < 2.2 else 1
        hu = as_another_scanner(hu, rng, thickest, noise_hu=70)
        # Lungs differ in how much air they hold.
        hu = np.where(hu < 0, hu * np.float32(rng.uniform(0.9, 1.08)), hu)
        return {"input": hu[None], "target": target[None], "weight": weight[None]}

    def _with_nodules(
        self,
        rng: np.random.Generator,
        hu: Array,
        weight: Array,
        marks: Array,
        spot: Array,
        thickness_mm: float,
    ) -> Array:
        places = np.argwhere(
            (weight[1:-1:2, 2:-2:2, 2:-2:2] > 0) & (hu[1:-1:2, 2:-2:2, 2:-2:2] < -500)
        ) * 2 + (1, 2, 2)
        for sham in [False] * self.settings.inserted + [True]:
            donor = self._donor(self.crops[int(rng.integers(len(self.crops)))])
            # A nodule leaves the spot that the patch was chosen for as it is. A sham may fall on anything.
            taken = marks[:, :4] if sham else np.vstack([marks[:, :4], [*spot, 4.0]])
            row = insert_nodule(hu, self.voxel_mm, thickness_mm, donor, places, taken, rng, sham=sham)
            if row is not None and not sham:
                marks = np.vstack([marks, [*row, 1.0]])
        return marks
