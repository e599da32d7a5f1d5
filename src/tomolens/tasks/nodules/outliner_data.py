"""Training blocks for the outliner: one lesion near the middle, at any size that it may be shown at."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
from pydantic import Field
from scipy import ndimage

from tomolens.core.arrays import Array, Hu
from tomolens.core.errors import several
from tomolens.datasets.sampling import DataSettings, Sample, Turn, stack_samples
from tomolens.tasks.detection.patches import Cached, Pose
from tomolens.tasks.nodules.compositing import composite, wall_share
from tomolens.tasks.nodules.lesions import MASS_MM, REACH, random_lesion
from tomolens.tasks.nodules.outline import BLOCK, FILLED, USUAL_EXTENT
from tomolens.tasks.nodules.real_lesions import RealLesion, sources_among
from tomolens.tasks.nodules.scanner import Acquisition, grain, with_other_kernel
from tomolens.tasks.nodules.separable import along_axes, centred_places, slabs
from tomolens.tasks.nodules.sites import FREE, VESSEL, WALL, choose_site
from tomolens.tasks.nodules.types import lung_level_hu

# Half of the simulated lesions are under 9 mm, and a fifth over 25 mm.
_DIAMETERS_MM, _SHARES_BELOW = (3.0, 4.5, 9.0, 25.0, 80.0), (0.0, 0.1, 0.5, 0.78, 1.0)
_CONTACTS, _CONTACT_SHARES = (FREE, VESSEL, WALL), (0.38, 0.3, 0.32)
# The share of lesions on the wall that grow into it, and their centres' distance from it, in radii.
_INVADING_SHARE, _INVADING_GAPS = 0.3, (0.6, 1.05)
# A lesion that the wall cuts down to less than this is drawn anew.
_LEAST_KEPT = 0.45
# The shares of views that are zoomed and centred well, of masses that are real, and of scans that end early.
_SETTLED_SHARE, _SOURCE_SHARE, _CUT_SHARE = 0.84, 0.3, 0.1
_THIN_SHARE, _THIN_MM, _THICK_MM, _THICKEST_SHARE, _THICKEST_MM = 0.55, (0.6, 1.6), (1.6, 3.2), 0.05, 5.0
_INNER_NOISE_HU, _MOST_ADDED_NOISE_HU = (5, 45), 90
# Shapes are drawn on a grid with this many voxels to one of the network's, which makes it nearly cubic.
_FINER = (2, 1, 1)


class OutlineData(DataSettings):
    """Attributes:
    voxel_mm: The network's finest grid.
    real_share: The share of blocks that show a real nodule. The others show a simulated one.
    phantoms_per_scan: The phantom study's nodules in each validation scan, for each slice thickness.
    """

    voxel_mm: tuple[float, float, float] = (1.25, 0.6, 0.6)
    real_share: float = Field(default=0.25, ge=0, le=1)
    phantoms_per_scan: int = Field(default=54, ge=0)


class OutlineBlocks:
    """`target` and `weight` have three channels: the lesion, its solid part and its calcium.

    A background holds a scan's lungs on their own grid: `hu`, its `affine`, and `sites` from `find_sites`.
    """

    def __init__(
        self, backgrounds: Sequence[Cached], real: Sequence[RealLesion], settings: OutlineData
    ) -> None:
        self.backgrounds, self.real, self.settings = backgrounds, real, settings
        self.voxel_mm, self.slices = np.array(settings.voxel_mm), max(len(real), 1)
        self.description = (
            f"{several(len(real), 'outlined nodule')}, and simulated ones in "
            f"{several(len(backgrounds), 'scan')}"
        )
        self._own_mm = np.array([np.linalg.norm(one["affine"][:3, :3], axis=0) for one in backgrounds])
        self._sources = sources_among(real)
        shares = np.array([_importance(one) for one in real])
        self._real_shares = shares / shares.sum() if real else shares

    def batch(self, rng: np.random.Generator, size: int) -> Sample:
        real = round(size * self.settings.real_share) if self.real else 0
        return stack_samples([self._real(rng) if at < real else self._simulated(rng) for at in range(size)])

    def _view(self, rng: np.random.Generator, extent_mm: Array) -> tuple[Array, Array]:
        """A voxel size, and how far off centre the lesion is: as `outline` ends, or as it may start."""
        fitting = (extent_mm / (FILLED * self.voxel_mm * BLOCK)).max()
        if rng.random() < _SETTLED_SHARE:
            zoom, off_centre = fitting * np.exp(rng.normal(0, 0.13)), 0.03
        else:
            zoom, off_centre = max(fitting, 1) * np.exp(rng.uniform(-1.1, 0.9)), 0.15
        return self.voxel_mm * max(zoom, 1.0), rng.normal(0, 0.4 + extent_mm * off_centre)

    def _real(self, rng: np.random.Generator) -> Sample:
        real = self.real[rng.choice(len(self.real), p=self._real_shares)]
        voxels = np.argwhere(real.occupancy > 0.4)
        voxel_mm, offset_mm = self._view(rng, (np.ptp(voxels, axis=0) + 1) * real.voxel_mm)
        angle = rng.uniform(0, 2 * np.pi)
        turn = np.array([[1, 0, 0], [0, np.cos(angle), -np.sin(angle)], [0, np.sin(angle), np.cos(angle)]])
        scale = rng.choice([-1, 1], 3) * rng.uniform(0.88, 1.12, 3) * voxel_mm
        pose = Pose(voxels.mean(0) + offset_mm / real.voxel_mm, BLOCK, turn * scale / real.voxel_mm[:, None])
        smoothing = np.maximum(voxel_mm / real.voxel_mm - 1.4, 0) / 3
        hu = pose.cut(ndimage.gaussian_filter(real.hu, smoothing) if smoothing.any() else real.hu)
        occupancy, weight = pose.cut(real.occupancy), pose.cut(real.weight, order=0)

        depth = pose.centre[0] + centred_places(BLOCK[0], pose.matrix[0, 0])
        slices_within = (len(real.hu) / 2 - np.abs(depth - (len(real.hu) - 1) / 2))[:, None, None]
        if rng.random() < 0.5 and real.is_whole:
            # Lung beyond a crop's ends, so that a real nodule is not known by the streaks there.
            lung = self._lung(rng, _positions(BLOCK, voxel_mm), real.diameter_mm + 10, FREE).hu
            lung += lung_level_hu(hu) - lung_level_hu(lung)
            kept = np.clip(slices_within + 0.5, 0, 1).astype(np.float32)
            hu, occupancy = hu * kept + lung * (1 - kept), occupancy * kept
        else:
            weight *= slices_within >= 0

        # LIDC's textures 1, 3 and 5 are ground-glass, part-solid and solid. Those between are ignored.
        solid = np.clip((hu + 450) / 200, 0, 1) if real.texture == 3 else real.texture != 1
        known = np.array([1, real.texture in (1, 3, 5), real.calcified is not None], np.float32)
        target = np.stack([occupancy, occupancy * solid, occupancy * bool(real.calcified)])
        hu += rng.normal(0, 15) + grain(rng, BLOCK) * np.float32(40 * rng.random() ** 3)
        return _sample(with_other_kernel(rng, hu), target, weight * known[:, None, None, None], exact=False)

    def _simulated(self, rng: np.random.Generator) -> Sample:
        while (made := self._try_lesion(rng)) is None:
            pass
        hu, target = made
        turn, ends = Turn(int(rng.integers(8))), slice(None, None, rng.choice([-1, 1]))
        hu, target = turn(with_other_kernel(rng, hu))[ends], turn(target)[:, ends]
        shown = slices = np.arange(BLOCK[0])
        if rng.random() < _CUT_SHARE:  # the scan ends at the lesion, and its last slice is repeated
            areas = target[0].sum((1, 2))
            taken = np.flatnonzero(areas > 0.2 * areas.max())
            shown = slices.clip(taken[0] - rng.integers(2), taken[-1] + rng.integers(2))
        weight = np.broadcast_to((shown == slices)[:, None, None], target.shape)
        return _sample(hu[shown], target, weight, exact=True)

    def _try_lesion(self, rng: np.random.Generator) -> tuple[Hu, Array] | None:
        """A block and its target; None if too little of the lesion shows."""
        diameter_mm = float(np.exp(np.interp(rng.random(), _SHARES_BELOW, np.log(_DIAMETERS_MM))))
        voxel_mm, offset_mm = self._view(rng, np.full(3, USUAL_EXTENT * diameter_mm))
        contact = _CONTACTS[rng.choice(len(_CONTACTS), p=_CONTACT_SHARES)]
        invades = contact == WALL and rng.random() < _INVADING_SHARE
        lung = self._lung(rng, _positions(BLOCK, voxel_mm, offset_mm), diameter_mm, contact, invades)

        step_mm = voxel_mm / _FINER
        fine_mm = _positions(np.multiply(BLOCK, _FINER), step_mm, offset_mm)
        # Only the part of the block that the lesion can reach is drawn.
        near = [
            np.abs(axis) < REACH * diameter_mm / 2 + 2 * mm for axis, mm in zip(fine_mm, step_mm, strict=True)
        ]
        if min(map(np.count_nonzero, near)) < 2:
            return None
        draw = random_lesion
        if self._sources and diameter_mm > MASS_MM and rng.random() < _SOURCE_SHARE:
            draw = self._sources[rng.integers(len(self._sources))].lesion
        lesion = draw(rng, [axis[kept] for axis, kept in zip(fine_mm, near, strict=True)], diameter_mm)

        imaging = [matrix[:, kept] for matrix, kept in zip(lung.imaging(rng, fine_mm), near, strict=True)]
        may_touch = contact == WALL or diameter_mm > 9
        wall = wall_share(lung.hu, voxel_mm, diameter_mm) if may_touch else np.zeros(BLOCK, np.float32)
        # Larger voxels hold less noise.
        quiet = self.voxel_mm[1] / voxel_mm[1]
        noise_hu = grain(rng, BLOCK) * (0 if rng.random() < 0.15 else rng.uniform(*_INNER_NOISE_HU) * quiet)
        hu = composite(lung.hu, lesion, imaging, wall * (0.5 if invades else 1), noise_hu)
        if rng.random() < 0.5:
            hu += grain(rng, BLOCK) * np.float32(_MOST_ADDED_NOISE_HU * rng.random() ** 2 * quiet)

        means = [
            slabs(lung.positions_mm[at], fine_mm[at], voxel_mm[at], step_mm[at])[:, near[at]]
            for at in range(3)
        ]
        whole = np.stack(
            [along_axes(means, part) for part in (lesion.occupancy, lesion.solid, lesion.calcified)]
        )
        target = whole if invades else whole * (1 - wall)
        return (hu, target) if target[0].sum() >= max(_LEAST_KEPT * whole[0].sum(), 1) else None

    def _lung(
        self,
        rng: np.random.Generator,
        positions_mm: list[Array],
        diameter_mm: float,
        contact: str,
        invades: bool = False,
    ) -> Acquisition:
        """Real lung about a site that suits the lesion."""
        slice_mm = rng.uniform(*(_THIN_MM if rng.random() < _THIN_SHARE else _THICK_MM))
        if diameter_mm > 8 and rng.random() < _THICKEST_SHARE:
            slice_mm = _THICKEST_MM
        # A scan can be squeezed to stand for one with somewhat thinner slices.
        suitable = (self._own_mm[:, 0] < 1.45 * slice_mm) | (diameter_mm > MASS_MM)
        number = rng.choice(np.flatnonzero(suitable) if suitable.any() else len(suitable))
        background = self.backgrounds[number]
        site_mm = choose_site(
            rng, background["sites"], diameter_mm / 2, contact, _INVADING_GAPS if invades else None
        )
        centre = np.linalg.solve(background["affine"], [*site_mm, 1])[:3] + rng.uniform(-0.5, 0.5, 3)
        # A slightly larger or smaller patient also gives other pixel sizes.
        own_mm = self._own_mm[number] * rng.uniform(0.8, 1.15)
        if diameter_mm < MASS_MM and own_mm[0] > slice_mm / 1.25:
            own_mm[0] = max(slice_mm, own_mm[0] / 1.5)
        lung = Acquisition.of(rng, background["hu"], own_mm, centre, positions_mm, slice_mm)
        # Lungs differ in how much air they hold.
        return replace(lung, hu=np.where(lung.hu < 0, lung.hu * np.float32(rng.uniform(0.85, 1.07)), lung.hu))


def _importance(real: RealLesion) -> float:
    """Large and subsolid lesions are few, and the hardest to simulate."""
    size_mm = min(max(real.diameter_mm, 6), 80)
    return size_mm ** (1.6 if size_mm > 30 else 1) * (1 if real.texture in (5, None) else 3)


def _positions(shape: Sequence[int] | Array, step_mm: Array, offset_mm: Array | None = None) -> list[Array]:
    offsets_mm = np.zeros(3) if offset_mm is None else offset_mm
    return [centred_places(size, mm) - at for size, mm, at in zip(shape, step_mm, offsets_mm, strict=True)]


def _sample(hu: Hu, target: Array, weight: Array, exact: bool) -> Sample:
    return {
        "input": np.maximum(hu, -1024)[None],
        "target": target,
        "weight": weight,
        "exact": np.array(exact),
    }
