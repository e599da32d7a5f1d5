"""Lesions drawn into real bone.

Sizes and contrasts follow the 697 bone lesions of ULS23 (de Grauw et al., Med Image Anal 102:103525, 2025).
A lesion adds mineral or replaces it with tumour, within the bone that is there, and so takes its shape.
"""

from collections.abc import Callable

import numpy as np
from numpy.typing import ArrayLike
from scipy import ndimage

from tomolens.core.arrays import Array, Hu
from tomolens.core.regions import Region
from tomolens.tasks.bones.textures import Imaging

_MEDIAN_MM, _SPREAD, _RANGE_MM = 15.0, 0.55, (5.0, 44.0)
# What changes less, such as a lytic lesion in fatty marrow, is not visible on CT and is not drawn.
# More is needed where the bone itself varies, as at a cortex or in noise.
_LEAST_CHANGE_HU, _MASKING, _LEAST_MM3 = 45.0, 0.5, 60.0
_DENSEST_HU, _DENSEST_MARROW_HU = 1500.0, 450.0


def marrow(hu: Hu, bone: Array) -> Array:
    """Where a lesion can start: within the bone, and not in its cortex."""
    inner = bone & (hu < _DENSEST_MARROW_HU)
    inner[:, 1:-1, 1:-1] &= bone[:, 2:, 1:-1] & bone[:, :-2, 1:-1] & bone[:, 1:-1, 2:] & bone[:, 1:-1, :-2]
    return inner


def random_form(rng: np.random.Generator) -> str:
    return str(rng.choice(list(FORMS), p=[share for share, _, _ in FORMS.values()]))


def insert_lesion(
    hu: Hu,
    bone: Array,
    centre: ArrayLike,
    imaging: Imaging,
    rng: np.random.Generator,
    form: str,
    taken: Array | None = None,
    mineral: float = 1.0,
    scale: float = 1.0,
) -> Region | None:
    """Draw a lesion of one of `FORMS` into `hu`, in place, about a voxel of the boolean `bone`.

    Returns its outline; or None, with nothing changed, if it would be invisible or touch `taken`.
    `mineral` scales the bone that it adds, and `scale` its width.
    """
    _, size, draw = FORMS[form]
    site = _Site(hu, bone, centre, size * scale, imaging, rng)
    if not site.own.any() or (taken is not None and taken[site.box][site.depth_mm > -3].any()):
        return None
    site.mineral = mineral
    inside = draw(site) > 0.5
    bony = inside & bone[site.box]
    if bony.sum() * np.prod(imaging.voxel_mm) < _LEAST_MM3:
        return None
    change_hu = np.abs(imaging.blur(site.hu - hu[site.box], 0.8)[bony]).mean()
    if change_hu < _LEAST_CHANGE_HU + _MASKING * hu[site.box][bony].std():
        return None
    hu[site.box] = site.hu
    return Region.around(inside, tuple(part.start for part in site.box))


def insert_control(
    hu: Hu, bone: Array, centre: ArrayLike, imaging: Imaging, rng: np.random.Generator
) -> None:
    """Replace tissue with its own likeness, in place, so that a seam is no sign of disease."""
    site = _Site(hu, bone, centre, 1.2, imaging, rng)
    broad = imaging.blur(site.hu, (0, 1.5, 1.5))
    flat = _ramp(imaging.blur(np.abs(site.hu - broad), 1.0), imaging.noise_hu + 30, imaging.noise_hu + 10)
    site.replace(site.profile * flat, broad)
    hu[site.box] = site.hu


def insert_calcification(
    hu: Hu, bone: Array, centre: ArrayLike, imaging: Imaging, rng: np.random.Generator
) -> None:
    """Mineral in soft tissue, in place, as in a lymph node, a plaque or bowel: no lesion of bone."""
    site = _Site(hu, bone, centre, 0.75, imaging, rng)
    clumps = _ramp(site.texture(site.between(1.0, 3.0)) + rng.uniform(-0.5, 1.5), -0.3, 0.6)
    shell = _ramp(site.depth_mm, 3, 1.5) if rng.random() < 0.3 else 1
    flesh = _ramp(imaging.blur(site.bone, 2.0), 0.08, 0.01) * _ramp(site.hu, -400, -150)
    hu[site.box] += imaging.resolve_detail(site.profile * clumps * shell * flesh * site.between(200, 1300))


def _ramp(values: Array, zero: float, one: float) -> Hu:
    return np.clip((values - np.float32(zero)) * np.float32(1 / (one - zero)), 0, 1)


class _Site:
    """A copy of the block around one lesion.

    Attributes:
        depth_mm: How far each voxel lies inside the lesion's irregular edge.
        profile: 1 within that edge and 0 beyond it, with a sharp or a soft margin.
        own: The one bone that the lesion lies in.
    """

    def __init__(
        self, hu: Hu, bone: Array, centre: ArrayLike, size: float, imaging: Imaging, rng: np.random.Generator
    ) -> None:
        self.imaging, self.rng, self.mineral = imaging, rng, 1.0
        self.radius_mm = float(np.clip(size * _MEDIAN_MM * rng.lognormal(0, _SPREAD), *_RANGE_MM)) / 2
        stretch = np.exp(rng.uniform(-0.3, 0.3, 3))
        lobes, margin_mm = rng.uniform(0.03, 0.2), self.between(0.4, 1.2 + 0.25 * self.radius_mm)
        half = (self.radius_mm * (stretch.max() + 2 * lobes) + margin_mm + 3) / np.array(imaging.voxel_mm)
        middle = np.asarray(centre) + rng.uniform(-0.5, 0.5, 3)
        ends = [np.floor(middle - half), np.ceil(middle + half) + 1]
        starts, stops = np.clip(ends, 0, hu.shape).astype(int)
        self.box, self.middle = tuple(map(slice, starts, stops)), middle - starts
        self.hu, self.bone = hu[self.box].copy(), bone[self.box]
        places = np.indices(self.hu.shape, np.float32).reshape(3, -1).T
        self.offsets_mm = (places - self.middle.astype(np.float32)) * np.array(imaging.voxel_mm, np.float32)
        axes = (np.linalg.qr(rng.normal(size=(3, 3)))[0] / stretch).astype(np.float32)
        turned = self.offsets_mm @ axes
        distance_mm = np.sqrt(np.einsum("ij,ij->i", turned, turned)).reshape(self.hu.shape)
        rough_mm = self.texture(0.4 * self.radius_mm).clip(-2, 2) * np.float32(lobes * self.radius_mm)
        rough_mm += self.texture(1.2).clip(-2, 2) * np.float32(rng.uniform(0, min(0.12 * self.radius_mm, 1)))
        self.depth_mm = self.radius_mm - distance_mm + rough_mm
        self.profile = _ramp(self.depth_mm, -margin_mm, margin_mm)
        parts, _ = ndimage.label(self.bone & (self.profile > 0))
        own = parts[tuple(np.clip(np.rint(self.middle).astype(int), 0, np.array(parts.shape) - 1))]
        self.own = (parts == own) & (parts > 0)
        if parts.max() > 1 and self.own.any():
            self.profile *= _ramp(imaging.blur((parts > 0) & ~self.own, 1.0), 0.2, 0.02)

    def between(self, least: float, most: float) -> float:
        """Log-uniform."""
        return float(np.exp(self.rng.uniform(np.log(least), np.log(most))))

    def texture(self, grain_mm: float) -> Hu:
        return self.imaging.texture(self.rng, self.hu.shape, grain_mm)

    def within_bone(self, spare_cortex: bool = False) -> Hu:
        if spare_cortex:
            return _ramp(self.imaging.blur(self.bone, 1.6), 0.68, 0.9)
        return _ramp(self.imaging.blur(self.bone, 1.0), 0.5, 0.85)

    def replace(self, share: Hu, tissue_hu: Hu) -> None:
        """Mix in other tissue, with as much new noise as the mixing takes away."""
        noise = self.imaging.noise(self.rng, self.hu.shape)
        self.hu += share * (tissue_hu - self.hu) + np.sqrt(np.maximum(share * (2 - share), 0)) * noise

    def lyse(self, share: Hu, beyond_bone: bool = False) -> None:
        tumour_hu = self.rng.triangular(-15, 45, 105) + self.texture(3.0) * self.rng.uniform(0, 14)
        if not beyond_bone:
            # The fat and lung beside a lost cortex stay as they are.
            tumour_hu = np.minimum(tumour_hu, self.imaging.blur(self.hu, 0.8) + 150 * self.within_bone())
        self.replace(self.imaging.resolve_detail(share), tumour_hu)

    def harden(self, added_hu: Hu) -> None:
        """New bone thickens the trabeculae, and has less room where there is bone already."""
        trabeculae = 1 + self.texture(self.between(0.6, 1.2)) * max(self.rng.uniform(-0.15, 0.3), 0)
        room = _ramp(self.hu, _DENSEST_HU, 200) * np.float32(self.mineral)
        self.hu += self.imaging.resolve_detail(added_hu * trabeculae * self.within_bone()) * room

    def swell(self) -> None:
        """Push the bone outwards from its own long axis."""
        offsets_mm = self.offsets_mm[self.own.ravel()]
        along = np.linalg.eigh(offsets_mm.T @ offsets_mm)[1][:, -1]
        outward_mm = self.offsets_mm - np.outer(self.offsets_mm @ along, along)
        pull = _ramp(self.depth_mm, -3, 0.7 * self.radius_mm).reshape(-1, 1) * self.rng.uniform(0.2, 0.5)
        sources = ((self.offsets_mm - outward_mm * pull) / self.imaging.voxel_mm + self.middle).T
        moved = pull[:, 0] > 0
        bone = self.bone.copy()
        for new, old, order in ((self.hu, self.hu.copy(), 1), (bone, self.bone, 0)):
            new.reshape(-1)[moved] = ndimage.map_coordinates(
                old, sources[:, moved], order=order, mode="nearest"
            )
        self.bone = bone


def _sclerotic(site: _Site) -> Hu:
    mottle = np.maximum(1 + site.texture(site.between(1.0, 3.0)) * max(site.rng.uniform(-0.3, 0.55), 0), 0)
    site.harden(site.profile * mottle * site.between(130, 1100))
    return site.profile * site.bone


def _lytic(site: _Site) -> Hu:
    rng = site.rng
    spared = rng.random() < 0.55
    reach = site.within_bone(True) if spared else _ramp(site.imaging.blur(site.bone, 1.0), 0.02, 0.2)
    share = site.profile * reach * np.float32(min(rng.uniform(0.7, 1.3), 1))
    if rng.random() < 0.25:
        share *= _ramp(site.texture(site.between(1.0, 2.0)), -1.4, -0.2)
    site.lyse(share)
    if rng.random() < 0.3:
        rim = _ramp(np.abs(site.depth_mm + 1), rng.uniform(1.2, 2.5), 0) * _ramp(site.texture(4.0), -1.5, 0.5)
        site.harden(rim * site.between(80, 450))
    return site.profile * (reach if spared else site.bone)


def _mixed(site: _Site) -> Hu:
    rng = site.rng
    pattern = site.texture(site.between(1.1, 3.2)) + rng.uniform(-0.3, 0.6)
    lost = site.profile * site.within_bone(rng.random() < 0.7) * _ramp(pattern, 0, -0.8)
    site.lyse(lost * np.float32(rng.uniform(0.4, 1)))
    site.harden(site.profile * _ramp(pattern, -0.3, 1.0) * site.between(180, 750))
    return site.profile * site.bone


def _expansile(site: _Site) -> Hu:
    rng = site.rng
    site.swell()
    shell = _ramp(site.texture(site.between(1.5, 3.5)) + rng.uniform(-1, 1), -0.5, 0.8)
    gaps = shell * _ramp(site.imaging.blur(site.bone, 1.0), 0.02, 0.2)
    site.lyse(site.profile * np.maximum(site.within_bone(True), gaps))
    if rng.random() < 0.35:
        site.harden(
            site.profile * _ramp(site.texture(site.between(0.8, 2)), -0.5, 1.5) * site.between(100, 500)
        )
    return site.profile * site.bone


def _destructive(site: _Site) -> Hu:
    """Bone lost to a soft-tissue mass, which bulges out of it and holds a few fragments."""
    rng = site.rng
    mass = _ramp(site.depth_mm, -1, 1) * _ramp(site.imaging.blur(site.own, rng.uniform(2, 5)), 0.08, 0.12)
    fragments = _ramp(site.texture(site.between(1.0, 2.2)) - rng.uniform(0.1, 1.5), 0, 0.8) * site.bone
    site.lyse(mass * (1 - 0.8 * fragments), beyond_bone=True)
    return mass


# Each form's share of lesions, its size relative to the median, and how it is drawn.
FORMS: dict[str, tuple[float, float, Callable[[_Site], Hu]]] = {
    "sclerotic": (0.36, 0.8, _sclerotic),
    "lytic": (0.3, 0.9, _lytic),
    "mixed": (0.19, 1.2, _mixed),
    "expansile": (0.07, 1.5, _expansile),
    "destructive": (0.08, 1.7, _destructive),
}
