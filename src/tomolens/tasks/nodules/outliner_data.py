"""Training blocks for the outliner: one nodule near the middle, at any size that it may be shown at."""

from functools import lru_cache

import numpy as np
from pydantic import Field
from scipy.spatial.transform import Rotation

from tomolens.core.arrays import Array
from tomolens.datasets.sampling import DataSettings, Sample, stack_samples
from tomolens.tasks.detection.patches import Pose
from tomolens.tasks.nodules.crops import Crop
from tomolens.tasks.nodules.insertion import Lifted

_ADDED_SLICES = 2


class OutlineData(DataSettings):
    """Attributes:
    voxel_mm: The network's finest grid.
    capped: The share of crops that are given an end, where their nodule reaches their last slice.
    """

    voxel_mm: tuple[float, float, float] = (1.25, 0.6, 0.6)
    capped: float = Field(default=0.6, ge=0, le=1)


class OutlineBlocks:
    def __init__(self, crops: list[Crop], settings: OutlineData, shape: tuple[int, int, int]) -> None:
        self.crops, self.settings, self.shape = crops, settings, shape
        self.slices = len(crops)
        self.description = f"{len(crops):,} outlined nodules"
        self._lifted = lru_cache(4096)(lambda crop: Lifted.from_crop(crop.hu, crop.mask, crop.voxel_mm))

    def batch(self, rng: np.random.Generator, size: int) -> Sample:
        return stack_samples(
            [self._block(rng, self.crops[rng.integers(len(self.crops))]) for _ in range(size)]
        )

    def _block(self, rng: np.random.Generator, crop: Crop) -> Sample:
        hu, mask = crop.hu, crop.mask
        capped = rng.random() < self.settings.capped
        if capped:
            hu, mask = self._with_ends(rng, crop)
        voxels = np.argwhere(mask)
        extent_mm = (np.ptp(voxels, axis=0) + 1) * crop.voxel_mm
        field_mm = np.multiply(self.shape, self.settings.voxel_mm)
        zoom = max(1.0, (extent_mm / field_mm).max() * rng.uniform(0.8, 1.9)) * rng.uniform(0.88, 1.12)
        turn = Rotation.from_euler("x", rng.uniform(0, 360), degrees=True).as_matrix() * rng.choice(
            [-1, 1], 3
        )
        matrix = turn * self.settings.voxel_mm * zoom / np.reshape(crop.voxel_mm, (3, 1))
        centre = voxels.mean(0) + rng.normal(0, 0.4 + 0.06 * extent_mm) / crop.voxel_mm
        pose = Pose(centre, self.shape, matrix)
        depth = centre[0] + (np.arange(self.shape[0]) - (self.shape[0] - 1) / 2) * matrix[0, 0]
        seen = (np.abs(depth - (len(hu) - 1) / 2) <= len(hu) / 2) | capped
        block = pose.cut(hu) + rng.normal(0, 20) + rng.standard_normal(self.shape) * 40 * rng.random() ** 3
        target, weight = pose.cut(mask.view(np.uint8)), np.broadcast_to(seen[:, None, None], self.shape)
        return {"input": block[None], "target": target[None], "weight": weight[None]}

    def _with_ends(self, rng: np.random.Generator, crop: Crop) -> tuple[Array, Array]:
        """Slices beyond the crop in which the nodule fades, so that the network learns where to stop."""
        widths = [(_ADDED_SLICES, _ADDED_SLICES), (0, 0), (0, 0)]
        lifted = self._lifted(crop)
        removed = np.ones(len(crop.hu) + 2 * _ADDED_SLICES, np.float32)
        removed[_ADDED_SLICES:-_ADDED_SLICES] = 0
        removed[[_ADDED_SLICES - 1, -_ADDED_SLICES]] = rng.uniform(0.55, 1, 2)
        nodule = np.pad(lifted.excess_hu - lifted.control_hu, widths, mode="edge")
        return np.pad(crop.hu, widths, mode="edge") - nodule * removed[:, None, None], np.pad(
            crop.mask, widths
        )
