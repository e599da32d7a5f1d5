"""What every task's training data has in common."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Protocol

import numpy as np
from pydantic import Field

from tomolens.core.arrays import Array, Hu, spread
from tomolens.core.settings import Settings
from tomolens.models.card import ScanRange

Sample = dict[str, Array]


class DataSettings(Settings):
    """Attributes:
    patch: The side of a target patch, in pixels.
    slices_per_scan: At most this many slices of each scan are used, evenly spread.
    slices: At most this many slices in all.
    flips: Whether patches are flipped and turned.
    """

    patch: int = Field(default=64, ge=16, le=2048)
    slices_per_scan: int | None = Field(default=None, ge=1)
    slices: int | None = Field(default=None, ge=1)
    flips: bool = True

    def input_range(self, targets: ScanRange) -> ScanRange:
        """The scans that a model is meant for, given the range of those that its targets came from."""
        return targets


class Sampler(Protocol):
    """Draws training batches. All its randomness comes from `rng`, so a resumed run draws the same ones."""

    @property
    def slices(self) -> int:
        """How many samples make an epoch."""

    @property
    def description(self) -> str:
        """The data in a few words, for the card."""

    def batch(self, rng: np.random.Generator, size: int) -> Sample:
        """Float32 arrays with `size` rows each: `input`, `target`, and whatever else a loss reads."""


@dataclass(frozen=True)
class Turn:
    """One of the eight flips and quarter turns of a square."""

    code: int

    def __call__(self, planes: Hu) -> Hu:
        flipped = planes[..., :: -1 if self.code & 1 else 1, :: -1 if self.code & 2 else 1]
        return flipped.swapaxes(-1, -2) if self.code & 4 else flipped


def stack_samples(samples: Sequence[Sample]) -> Sample:
    return {key: np.stack([sample[key] for sample in samples]).astype(np.float32) for key in samples[0]}


def chosen_slices(lengths: Sequence[int], settings: DataSettings) -> list[list[int]]:
    """For scans of these lengths, the slices that the settings' limits leave."""
    counts = np.minimum(lengths, settings.slices_per_scan or max(lengths))
    if settings.slices and counts.sum() > settings.slices:
        counts = np.diff(np.rint(np.cumsum([0, *counts]) * settings.slices / counts.sum())).astype(int)
    return [spread(range(length), int(count)) for length, count in zip(lengths, counts, strict=True)]
