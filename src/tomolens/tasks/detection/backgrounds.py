"""Background scans, and the choice of the place in one that a detector's next training patch shows."""

from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np
from pydantic import Field

from tomolens.core.arrays import Array
from tomolens.datasets.sampling import DataSettings, Sample, stack_samples
from tomolens.tasks.detection.patches import Cached


class DetectorData(DataSettings):
    """Attributes:
    depth: The slices of a patch.
    voxel_mm: The network's grid.
    inserted: The most lesions that are inserted into a patch.
    real_share: The share of patches placed at the scans' own lesions, where they have any.
    mined_share: The share of the rest placed at the false positives of the model being fine-tuned.
    false_per_scan: The false positives in a validation scan that the default threshold allows.
    """

    patch: int = Field(default=40, ge=16, le=512)
    depth: int = Field(default=24, ge=1, le=256)
    voxel_mm: tuple[float, float, float]
    inserted: int = Field(ge=0)
    real_share: float = Field(ge=0, le=1)
    mined_share: float = Field(ge=0, le=1)
    false_per_scan: float = Field(default=2.0, ge=0)


@dataclass(frozen=True)
class Background:
    """A real scan on the network's grid, into which lesions are inserted.

    Attributes:
        arrays: Its `hu`, and whatever else its task prepared.
        mistakes: (n, 3) indices of a model's false positives in it, the worst first.
        annotations: (n, 5) rows of `annotation_rows`, for a task that learns from points, not outlines.
    """

    arrays: Cached
    thickness_mm: float
    mistakes: Array = field(default_factory=lambda: np.empty((0, 3)))
    annotations: Array = field(default_factory=lambda: np.empty((0, 5)))


class DetectorPatches:
    """Draws places in background scans. A task's subclass makes the patch there.

    Args:
        shares: How often each scan is drawn, relative to the others.
        lesions: Each real lesion's scan, and (n, 3) indices inside it.
        real_share: The share of patches placed at those.
    """

    def __init__(
        self,
        backgrounds: Sequence[Background],
        settings: DetectorData,
        shares: Array,
        lesions: Sequence[tuple[Background, Array]],
        real_share: float,
    ) -> None:
        self.backgrounds, self.settings, self.lesions = backgrounds, settings, lesions
        self.shape = (settings.depth, settings.patch, settings.patch)
        self._shares, self._real_share = shares / shares.sum(), real_share

    def batch(self, rng: np.random.Generator, size: int) -> Sample:
        return stack_samples([self.patch(rng, *self._place(rng)) for _ in range(size)])

    def patch(self, rng: np.random.Generator, background: Background, spot: Array, kept: bool) -> Sample:
        """The patch around `spot`. If `kept`, it was chosen for what is there, which no lesion may cover."""
        raise NotImplementedError

    def ordinary_places(self, rng: np.random.Generator, background: Background) -> Array:
        """(n, 3) indices to choose from, for a patch that shows neither a real lesion nor a mistake."""
        raise NotImplementedError

    def _place(self, rng: np.random.Generator) -> tuple[Background, Array, bool]:
        if self.lesions and rng.random() < self._real_share:
            background, voxels = self.lesions[int(rng.integers(len(self.lesions)))]
            return background, voxels[rng.integers(len(voxels))], True
        background = self.backgrounds[rng.choice(len(self.backgrounds), p=self._shares)]
        if len(background.mistakes) and rng.random() < self.settings.mined_share:
            # Squaring favours the worst.
            return background, background.mistakes[int(len(background.mistakes) * rng.random() ** 2)], True
        places = self.ordinary_places(rng, background)
        return background, places[rng.integers(len(places))], False
