"""The bone metastasis FCN's data: the axial slices that hold a lesion, at their own pixel size."""

from collections.abc import Sequence
from functools import partial
from pathlib import Path
from typing import Self

import numpy as np
from pydantic import Field, model_validator

from tomolens.core.arrays import Array
from tomolens.core.errors import TomolensError, several
from tomolens.core.padding import AIR_HU
from tomolens.core.parallel import track
from tomolens.core.volumes import carry_region, upright
from tomolens.datasets.labelled import Labelled
from tomolens.datasets.sampling import DataSettings, Sample, chosen_slices, stack_samples
from tomolens.datasets.splits import patients_of
from tomolens.tasks.bones.simulated_scans import with_lesions
from tomolens.tasks.detection.patches import Cached, cached_arrays

# Where a mosaic's tiles are centred: on a lesion, on anything dense, and anywhere but in air.
_TILE_SHARES, _DENSE_HU, _BODY_HU = (0.5, 0.35, 0.15), 150, -900
_SPOTS, _JITTER = 64, 0.3


class SliceData(DataSettings):
    """Attributes:
    patch: The side of an image. A smaller slice is padded, and a larger one cut around a lesion.
    tiles: Above 1, an image is a mosaic with this many tiles along each side, each from another slice.
        Small patches alone would show the deep layers little but their own padding.
    flips: Whether left and right are swapped at random.
    offsets_hu: One of these is added at random.
    inserted: The lesions that are simulated in each scan, where none is outlined.
    metal_ml: A patient with this much metal in a scan is left out. A spinal screw is about 1 ml.
    false_per_scan: The false positives in a validation scan that the default threshold allows.
    """

    patch: int = Field(default=512, ge=32, le=2048)
    tiles: int = Field(default=1, ge=1)
    offsets_hu: list[float] = Field(default=[-100, -50, 0, 50, 100], min_length=1)
    inserted: int = Field(default=40, ge=0)
    metal_ml: float = Field(default=2.0, gt=0)
    false_per_scan: float = Field(default=2.0, ge=0)

    @model_validator(mode="after")
    def _tiles_fit(self) -> Self:
        if self.patch % self.tiles:
            raise ValueError("patch must be a multiple of tiles")
        return self


def any_outlined(cohort: Sequence[Labelled]) -> bool:
    return any(annotation.region for series in cohort for annotation in series.marks or ())


def lesion_slices(cohort: Sequence[Labelled], inserted: int, cache: Path) -> list[Cached]:
    """The arrays of each scan that has a lesion. If none of them has one outlined, each gets `inserted`.

    A scan always gets the same ones, so that the data is as finite as a real cohort's.

    Returns:
        `hu`; `labels`, which number the lesions from 1; each slice's `index` in its upright scan; and
        `spots`, (slice, kind, sample, 2) pixels of the three kinds on which a tile is centred.
    """
    simulated = 0 if any_outlined(cohort) else inserted
    scans = [
        cached_arrays(
            cache, f"lesion slices {series.fingerprint} {simulated}", partial(_arrays, series, simulated)
        )
        for series in track(cohort, "Preparing", len(cohort))
    ]
    if not any(len(scan["index"]) for scan in scans):
        why = (
            "No bone was found to simulate one in" if simulated else "With data.inserted=0 none is simulated"
        )
        raise TomolensError(f"No lesion is outlined in the scans of {', '.join(patients_of(cohort))}. {why}.")
    return [scan for scan in scans if len(scan["index"])]


def _arrays(series: Labelled, simulated: int) -> dict[str, Array]:
    source, rng = series.load(), np.random.default_rng(list(series.fingerprint.encode()))
    if simulated:
        scan, annotations = with_lesions(source, simulated, rng)
        regions = [annotation.region for annotation in annotations]
    else:
        scan, drawn = (
            upright(source),
            [annotation.region for annotation in series.marks or () if annotation.region],
        )
        regions = [carry_region(one.inside, one.corner, source.geometry, scan.geometry) for one in drawn]
    labels = np.zeros(scan.geometry.shape, np.uint16)
    for number, region in enumerate(filter(None, regions), 1):
        labels[region.box][region.inside] = number
    index = np.flatnonzero(labels.any((1, 2)))
    hu, labels = np.rint(scan.hu[index].clip(-1024, 3071)).astype(np.int16), labels[index]
    spots = [
        [_some_pixels(lesion | mask, rng) for mask in (False, plane > _DENSE_HU, plane > _BODY_HU)]
        for plane, lesion in zip(hu, labels > 0, strict=True)
    ]
    return {"hu": hu, "labels": labels, "index": index, "spots": np.array(spots, np.int16)}


def _some_pixels(mask: Array, rng: np.random.Generator) -> Array:
    return np.column_stack(np.unravel_index(rng.choice(np.flatnonzero(mask), _SPOTS), mask.shape))


class LesionSlices:
    """Every image holds a lesion, as the paper's do: its loss gives one without any no weight."""

    def __init__(self, scans: Sequence[Cached], settings: SliceData, simulated: bool) -> None:
        self.settings = settings
        chosen = chosen_slices([len(scan["index"]) for scan in scans], settings)
        self._slices = [(scan, k) for scan, own in zip(scans, chosen, strict=True) for k in own]
        self.slices = len(self._slices)
        self.description = (
            f"{self.slices:,} slices of {several(len(scans), 'scan')} "
            f"with {'simulated' if simulated else 'outlined'} lesions"
        )

    def batch(self, rng: np.random.Generator, size: int) -> Sample:
        return stack_samples([self._image(rng) for _ in range(size)])

    def _image(self, rng: np.random.Generator) -> Sample:
        across = self.settings.tiles
        kinds = rng.permutation([0, *rng.choice(len(_TILE_SHARES), across**2 - 1, p=_TILE_SHARES)])
        tiles = [[self._tile(kind, rng) for kind in row] for row in kinds.reshape(across, across)]
        hu, target = np.block(tiles)
        return {"input": hu[None], "target": target[None]}

    def _tile(self, kind: int, rng: np.random.Generator) -> Array:
        """(2, side, side): HU, and 1 in a lesion."""
        scan, k = self._slices[rng.integers(self.slices)]
        hu, side = scan["hu"][k], self.settings.patch // self.settings.tiles
        centre = scan["spots"][k, kind, rng.integers(_SPOTS)] + rng.uniform(-_JITTER, _JITTER, 2) * side
        corner = np.clip(centre - side / 2, 0, np.maximum(np.subtract(hu.shape, side), 0)).astype(int)
        box = tuple(map(slice, corner, corner + side))
        rows, columns = hu[box].shape
        tile = np.zeros((2, side, side), np.float32)
        tile[0] = AIR_HU
        tile[:, :rows, :columns] = hu[box], scan["labels"][k][box] > 0
        tile[0] += self.settings.offsets_hu[rng.integers(len(self.settings.offsets_hu))]
        return tile[..., ::-1] if rng.random() < 0.5 and self.settings.flips else tile
