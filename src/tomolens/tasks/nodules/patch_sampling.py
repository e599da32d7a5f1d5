"""Training batches for the nodule patch classifiers."""

from dataclasses import replace
from typing import Literal, Self

import numpy as np
from pydantic import Field, model_validator
from scipy import ndimage

from tomolens.core.arrays import Array, Hu
from tomolens.core.errors import TomolensError
from tomolens.datasets.sampling import DataSettings, Sample, chosen_slices
from tomolens.tasks.nodules.axial_patches import AxialPatch
from tomolens.tasks.nodules.patch_examples import SOLID_HU, PatchSet, as_jpeg, bright_spots, examples_of

# No varied patch shows more than this around its centre, which nearly every candidate can fill.
_FRAME_MM = 24.0
# The paper's patches are this many pixels wider on each side than its network's input.
_SLACK = 2
_SPOTS_PER_PATCH = 4
_DEEPEST_MM = 10.0
# By their patch's side, the pixel size at which the networks are run.
_PIXEL_MM = {32: 1.0, 48: 0.75}


class PatchData(DataSettings):
    """Attributes:
    pixel_mm: The network's pixel size.
    augment: "crop" is the paper's random crop and flip. "full" turns, zooms and shifts, varies sharpness
        and noise, and also learns from the extra nodules.
    nodule_share, spot_share: With "full", the share of nodules in a batch, and the share of the rest that
        is centred on some other bright spot of a non-nodule's patch, which is nearly always a vessel.
    slices: At most this many patches in all.
    calibrate: Whether scores are fitted to the validation patients, or are the network's own.
    """

    slices_per_scan: None = None
    pixel_mm: float = Field(gt=0)
    augment: Literal["none", "crop", "full"]
    nodule_share: float = Field(default=0.35, gt=0, lt=1)
    spot_share: float = Field(default=0.3, ge=0, lt=1)
    calibrate: bool = True

    @model_validator(mode="after")
    def _fits_its_network(self) -> Self:
        if self.pixel_mm != _PIXEL_MM.get(self.patch, self.pixel_mm):
            raise ValueError(f"a patch of {self.patch} pixels needs pixel_mm = {_PIXEL_MM[self.patch]}")
        return self


class _Patches:
    def __init__(self, cohort: list[PatchSet], settings: PatchData) -> None:
        self.settings = settings
        examples = [example for _, example in examples_of(cohort, extras=settings.augment == "full")]
        (chosen,) = chosen_slices([len(examples)], DataSettings(slices=settings.slices))
        examples = [examples[number] for number in chosen]
        nodules = sum(example.nodule for example in examples)
        if not 0 < nodules < len(examples):
            raise TomolensError(
                f"The training patients have {nodules} patches of nodules and {len(examples) - nodules} of "
                "other places. A classifier needs both."
            )
        # Otherwise the file format would give the class away.
        if any(example.lossy for example in examples):
            examples = [e if e.lossy else replace(e, patch=as_jpeg(e.patch), lossy=True) for e in examples]
        self.examples, self.slices = examples, len(examples)
        self.description = f"{nodules:,} axial patches of nodules and {len(examples) - nodules:,} of others"


class CroppedPatches(_Patches):
    """The paper's batches: every patch equally often, as a centre crop or a random crop and flip."""

    def batch(self, rng: np.random.Generator, size: int) -> Sample:
        chosen = [self.examples[index] for index in rng.integers(self.slices, size=size)]
        views = [self._cropped(example.patch, rng) for example in chosen]
        return _batch(views, np.array([example.nodule for example in chosen]))

    def _cropped(self, patch: AxialPatch, rng: np.random.Generator) -> Hu:
        side, pixel_mm = self.settings.patch, self.settings.pixel_mm
        if self.settings.augment == "none":
            return patch.view(side, pixel_mm)
        top, left = rng.integers(2 * _SLACK + 1, size=2)
        crop = patch.view(side + 2 * _SLACK, pixel_mm)[top : top + side, left : left + side]
        return crop[:, ::-1] if self.settings.flips and rng.random() < 0.5 else crop


class VariedPatches(_Patches):
    """Strongly varied batches, in which only anatomy tells the classes apart."""

    def __init__(self, cohort: list[PatchSet], settings: PatchData) -> None:
        super().__init__(cohort, settings)
        self.nodules = [example.patch for example in self.examples if example.nodule]
        # Large nodules are rare, the most varied, and the worst to miss.
        weights = np.array([e.weight * (1 + _depth_mm(e.patch) / 5) for e in self.examples if e.nodule])
        self.chances = weights / weights.sum()
        self.others = [example.patch for example in self.examples if not example.nodule]
        self.spots = [spot for patch in self.others for spot in _spots(patch)] if settings.spot_share else []

    def batch(self, rng: np.random.Generator, size: int) -> Sample:
        labels = rng.random(size) < self.settings.nodule_share
        views = []
        for is_nodule, index in zip(labels, rng.choice(len(self.nodules), size, p=self.chances), strict=True):
            patch = nodule = _wandered(self.nodules[index], rng)
            if not is_nodule:
                pool = self.spots if self.spots and rng.random() < self.settings.spot_share else self.others
                patch = _wandered(pool[rng.integers(len(pool))], rng)
            # Some nodules are tightly cropped, so the others take a nodule's border just as often.
            views.append(self._varied(patch.frame(np.minimum(nodule.margins_mm, _FRAME_MM)), rng))
        return _batch(views, labels)

    def _varied(self, patch: AxialPatch, rng: np.random.Generator) -> Hu:
        zooms = np.exp(rng.uniform(-0.18, 0.18) + rng.uniform(-0.1, 0.1, 2))
        turn = np.eye(2) * zooms
        if self.settings.flips:
            turn = _rotation(rng) @ (turn * [1, rng.choice([-1, 1])]) @ _rotation(rng)
        hu = patch.view(self.settings.patch, self.settings.pixel_mm, turn, rng.normal(0, 0.7, 2))
        if rng.random() < 0.5:
            hu += rng.uniform(-0.8, 1.0) * (hu - ndimage.uniform_filter(hu, 3))
        if rng.random() < 0.5:
            hu += rng.uniform(0, 40) * rng.standard_normal(hu.shape, np.float32)
        return (hu + 900) * rng.uniform(0.92, 1.08) + rng.normal(-900, 20)


def _depth_mm(patch: AxialPatch) -> float:
    """How far the centre lies within solid tissue, up to a limit."""
    near = patch.frame(np.full((2, 2), _DEEPEST_MM))
    offsets = np.argwhere(near.hu < SOLID_HU) - near.centre
    return float((np.hypot(*offsets.T) * patch.pixel_mm).min(initial=_DEEPEST_MM))


def _wandered(patch: AxialPatch, rng: np.random.Generator) -> AxialPatch:
    """A candidate may lie anywhere in a large nodule. Both classes move by this rule."""
    if rng.random() < 0.5:
        return patch
    reach_mm = 0.8 * min(_depth_mm(patch), patch.margins_mm.min()) * np.sqrt(rng.random())
    return replace(patch, centre=patch.centre + _rotation(rng)[0] * reach_mm / patch.pixel_mm)


def _rotation(rng: np.random.Generator) -> Array:
    angle = rng.uniform(0, 2 * np.pi)
    return np.array([[np.cos(angle), -np.sin(angle)], [np.sin(angle), np.cos(angle)]])


def _spots(patch: AxialPatch) -> list[AxialPatch]:
    """The patch about each of its most nodule-like other places, wherever a whole frame fits around one."""
    places = bright_spots(patch.hu, patch.pixel_mm)
    margins_mm = np.minimum(places, np.array(patch.hu.shape) - 1 - places).min(1) * patch.pixel_mm
    places = places[(margins_mm >= _FRAME_MM) & (np.hypot(*(places - patch.centre).T) * patch.pixel_mm > 4)]
    return [replace(patch, centre=place.astype(np.float64)) for place in places[:_SPOTS_PER_PATCH]]


def _batch(views: list[Hu], labels: Array) -> Sample:
    return {
        "input": np.stack(views)[:, None].astype(np.float32),
        "target": labels[:, None].astype(np.float32),
    }
