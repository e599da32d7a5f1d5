"""Training batches for the anatomy network: large patches, posed at random, with disease simulated in."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from pydantic import Field

from tomolens.core.arrays import Array, Hu
from tomolens.core.errors import several
from tomolens.core.padding import AIR_HU
from tomolens.datasets.sampling import DataSettings, Sample, stack_samples
from tomolens.tasks.anatomy import simulation
from tomolens.tasks.anatomy.structures import IS_BONE, IS_LUNG, LABELS, LOBES, NAMES, TRAINING_NAMES
from tomolens.tasks.detection.patches import Cached, Pose, as_another_scanner

# Each change, the share of patches that get it, and the most times that a patch does.
_CHANGES = (
    (simulation.raise_contrast, 0.3, 1),
    (simulation.scale_bone, 0.3, 1),
    (simulation.add_contrast_pool, 0.4, 6),
    (simulation.add_bone_lesion, 0.5, 6),
    (simulation.add_lung_mass, 0.4, 3),
    (simulation.add_dense_lung, 0.2, 1),
)
_NARROW_SHARE, _CROPPED_SHARE, _MIRRORED_SHARE, _OTHER_SCANNER_SHARE = 0.15, 0.12, 0.4, 0.5
# Of the patches that are not for the lungs. Bowel gas, the table and open air lie far from any bone.
_ANYWHERE_SHARE = 0.22
# Bright voxels that are not bone are few, and are the mistakes that matter.
_BRIGHT_HU, _BRIGHT_WEIGHT = 150, 3


def _mirrored(name: str) -> str:
    """The lungs are not each other's mirror images, so a mirrored lobe has no name."""
    if name in LOBES:
        return "lung"
    return name.replace("left", "right") if "left" in name else name.replace("right", "left")


_MIRRORED = np.array([0, *(LABELS[_mirrored(name)] for name in TRAINING_NAMES.values())], np.uint8)


class AnatomyData(DataSettings):
    """Attributes:
    patch, depth: A patch's rows and columns, and its slices.
    voxel_mm: The network's grid.
    lobe_share: The share of patches that are centred in a lung. The others are centred on a bone.
    complete_weight: How many times as often a scan is drawn if none of its voxels is ignored.
    """

    patch: int = Field(default=96, ge=16, le=512)
    depth: int = Field(default=48, ge=16, le=256)
    voxel_mm: tuple[float, float, float] = (3.0, 1.5, 1.5)
    lobe_share: float = Field(default=0.4, ge=0, le=1)
    complete_weight: float = Field(default=1.0, gt=0)


@dataclass(frozen=True)
class AnatomyPatches:
    """Each of `volumes` has `hu` and `labels` on the network's grid, and some `lobes` and `bones` voxels."""

    volumes: Sequence[Cached]
    settings: AnatomyData

    @property
    def slices(self) -> int:
        return sum(len(volume["hu"]) for volume in self.volumes)

    @property
    def description(self) -> str:
        scans = several(len(self.volumes), "labelled scan")
        return f"{scans}, with simulated contrast, dense lung, masses, bone lesions and small fields"

    def batch(self, rng: np.random.Generator, size: int) -> Sample:
        return stack_samples([_sample(*self.patch(rng)) for _ in range(size)])

    def patch(self, rng: np.random.Generator) -> tuple[Hu, Array]:
        """HU and labels."""
        settings, voxel_mm = self.settings, np.array(self.settings.voxel_mm)
        volume, centre, on_lobe = self._place(rng)
        shape = (settings.depth, settings.patch, settings.patch)
        centre = centre + rng.uniform(-0.25, 0.25, 3) * shape
        pose = Pose.random(rng, centre, shape, voxel_mm, 15, 8, 1.15, (False,) * 3, 0.4, stretch=1.12)
        hu, labels = _cut(volume, pose)
        if settings.flips and not on_lobe and rng.random() < _MIRRORED_SHARE:
            hu, labels = hu[..., ::-1].copy(), _MIRRORED[labels[..., ::-1]]
        for change, share, most in _CHANGES:
            for _ in range(rng.integers(1, most + 1) if rng.random() < share else 0):
                change(hu, labels, voxel_mm, rng)
        if rng.random() < _OTHER_SCANNER_SHARE:
            hu = as_another_scanner(hu, rng, thickest=2.2, noise_hu=35)
        if rng.random() < _NARROW_SHARE:
            simulation.narrow_field(hu, labels, voxel_mm, rng)
        if rng.random() < _CROPPED_SHARE:
            simulation.crop(hu, labels, voxel_mm, rng)
        return hu, labels

    def _place(self, rng: np.random.Generator) -> tuple[Cached, Array, bool]:
        """A scan is drawn as often as it has voxels of the kind, so a thigh counts for less than a trunk."""
        weights = [self.settings.complete_weight if volume["complete"][0] else 1 for volume in self.volumes]
        for kind in ("lobes", "bones")[:: 1 if rng.random() < self.settings.lobe_share else -1]:
            counts = np.array([len(volume[kind]) for volume in self.volumes]) * weights
            if counts.any():
                break
        volume = self.volumes[rng.choice(len(counts), p=counts / counts.sum())]
        if kind == "bones" and rng.random() < _ANYWHERE_SHARE:
            return volume, rng.uniform((0, 0.1, 0.1), (1, 0.9, 0.9)) * volume["hu"].shape, False
        return volume, rng.choice(volume[kind]), kind == "lobes"


def _cut(volume: Cached, pose: Pose) -> tuple[Hu, Array]:
    """Nearest voxels, with air beyond the scan. Interpolating would take longer than the network does."""
    hu, labels = volume["hu"], volume["labels"]
    offsets = [np.arange(side, dtype=np.float32) - (side - 1) / 2 for side in pose.shape]
    flat, inside = np.zeros(pose.shape, np.int32), np.ones(pose.shape, bool)
    for steps, centre, size in zip(pose.matrix.tolist(), pose.centre.tolist(), hu.shape, strict=True):
        z, y, x = (step * offset for step, offset in zip(steps, offsets, strict=True))
        index = np.rint((z + centre)[:, None, None] + (y[:, None] + x)).astype(np.int32)
        inside &= index.view(np.uint32) < size
        flat = flat * size + index
    values = np.where(inside, hu.take(flat, mode="clip"), np.int16(AIR_HU))
    return values.astype(np.float32), labels.take(flat, mode="clip") * inside


def _sample(hu: Hu, labels: Array) -> Sample:
    """With what `losses.anatomy` reads, laid out like the network's outputs."""
    blocks, bright = _folded(labels), _folded(hu > _BRIGHT_HU)
    weight = (blocks != LABELS["ignored"]) + (bright & (blocks == 0)) * np.uint8(_BRIGHT_WEIGHT - 1)
    return {
        "input": hu[None],
        "target": labels[None],
        "lung": IS_LUNG.take(blocks),
        "bone": IS_BONE.take(blocks),
        "weight": weight,
        "shares": _shares(blocks[0]),
    }


def _folded(values: Array) -> Array:
    return np.stack([values[:, row::2, column::2] for row in (0, 1) for column in (0, 1)])


def _shares(labels: Array) -> Array:
    """(name, slice, row, column): how much of each 2x2x2 cell has each name."""
    shape = tuple(side // 2 for side in labels.shape)
    cells = np.arange(np.prod(shape)).reshape(shape).repeat(2, 0).repeat(2, 1).repeat(2, 2)
    keys = labels.astype(np.intp) * np.prod(shape) + cells
    counts = np.bincount(keys.ravel(), minlength=(len(TRAINING_NAMES) + 1) * int(np.prod(shape)))
    return counts.reshape(-1, *shape)[1 : len(NAMES) + 1] / np.float32(8)
