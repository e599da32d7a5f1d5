"""The phantom study: nodules of known volume put into real lungs, and measured twice.

It shares no shape and no blur with training. Its nodules are superellipsoids with polynomial bumps, counted
on a fine grid, and its scanner has a band-limited kernel and a triangular slice profile.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import product

import numpy as np
from scipy import ndimage
from scipy.spatial.transform import Rotation

from tomolens.core.arrays import Array
from tomolens.core.resample import as_acquired
from tomolens.core.scan import Scan
from tomolens.core.volumes import block_around
from tomolens.models.runtime import Model
from tomolens.tasks.nodules.measures import conditions_of, measure_outline
from tomolens.tasks.nodules.outline import outline
from tomolens.tasks.nodules.separable import along_axes, centred_places
from tomolens.tasks.nodules.sites import FREE, VESSEL, WALL, choose_site
from tomolens.tasks.nodules.types import CALCIFIED, GROUND_GLASS, PART_SOLID, SOLID, lung_level_hu
from tomolens.tasks.nodules.uncertainty import Conditions

SLICES_MM = (1.25, 2.5)
SIZE_CLASSES_MM = ((4, 5), (5, 6), (6, 8), (8, 12), (12, 20), (20, 40))

# Of every six nodules, one touches a vessel and one the wall.
_CONTACTS = (FREE, VESSEL, FREE, FREE, WALL, FREE)
_GAPS = {VESSEL: (0.5, 0.95), WALL: (0.75, 0.95)}
# A shape is counted on a cube of this many points a side, which is this many diameters wide.
_POINTS, _WIDTH = 56, 1.6
_ADDED_NOISE_HU, _INNER_NOISE_HU = 20.0, 20.0


@dataclass(frozen=True)
class Phantom:
    """One simulated nodule, and two scans of it that differ by part of a voxel and by their noise."""

    type: str
    contact: str
    slice_mm: float
    volume_mm3: float
    solid_diameter_mm: float
    hu: float
    position_mm: Array
    scans: Sequence[Scan]

    @property
    def diameter_mm(self) -> float:
        return float(np.cbrt(6 / np.pi * self.volume_mm3))


@dataclass(frozen=True)
class Reading:
    """What an outliner made of a phantom's first scan, and the volume that it gave in the second."""

    phantom: Phantom
    type: str
    measures: dict[str, float]
    conditions: Conditions
    repeat_mm3: float | None

    @property
    def error(self) -> float:
        """Relative to the true volume."""
        return self.measures["volume_mm3"] / self.phantom.volume_mm3 - 1

    @property
    def change(self) -> float | None:
        """Between the two scans, relative to their mean."""
        first, second = self.measures["volume_mm3"], self.repeat_mm3
        return None if second is None else 2 * (second - first) / (second + first)


def make_phantoms(scan: Scan, sites: Array, count: int, rng: np.random.Generator) -> Iterator[Phantom]:
    """`count` nodules for each of `SLICES_MM` that the scan is thin enough for. Two thirds are solid."""
    own_mm = as_acquired(scan).geometry.spacing_mm
    thicknesses_mm = [mm for mm in SLICES_MM if own_mm[0] <= 1.01 * mm] or [own_mm[0]]
    types = (SOLID, SOLID, PART_SOLID, SOLID, SOLID, GROUND_GLASS, SOLID, SOLID, CALCIFIED)
    for slice_mm, number in product(thicknesses_mm, range(count)):
        kind = types[number % len(types)]
        # Under 8 mm, a rim of ground glass is no wider than the blur of its core.
        classes = SIZE_CLASSES_MM[3:] if kind == PART_SOLID else SIZE_CLASSES_MM
        diameter_mm = rng.uniform(*classes[rng.integers(len(classes))])
        contact = _CONTACTS[rng.integers(len(_CONTACTS))]
        site_mm = choose_site(rng, sites, diameter_mm / 2, contact, _GAPS.get(contact))
        yield _phantom(rng, _lung(scan, site_mm, diameter_mm, slice_mm), site_mm, kind, contact, diameter_mm)


def read_phantom(model: Model, phantom: Phantom) -> Reading:
    """Outline it from its centre, with no word of its size, as the detector's findings are."""
    results = []
    for scan in phantom.scans:
        found = outline(model, scan, phantom.position_mm)
        assert found
        proposal = measure_outline(scan, found, model.card.calibration if model.card else {})
        assert proposal
        results.append((proposal, conditions_of(scan, found)))
    (first, conditions), *others = results
    repeat_mm3 = others[0][0].measures["volume_mm3"] if others else None
    return Reading(phantom, first.type, dict(first.measures), conditions, repeat_mm3)


def _lung(scan: Scan, site_mm: Array, diameter_mm: float, slice_mm: float) -> Scan:
    """The lung about a site in slices of `slice_mm`, on the scan's own pixels so that its noise is kept."""
    own_mm = as_acquired(scan).geometry.spacing_mm
    voxel_mm, merged = np.array([slice_mm, *own_mm[1:]]), max(round(slice_mm / own_mm[0]), 1)
    shape = 2 * np.ceil((14 + 1.1 * diameter_mm) / voxel_mm).astype(int) + 1
    centre_mm = scan.geometry.to_patient(np.rint(scan.geometry.to_index(site_mm)))
    thin = block_around(scan, centre_mm, tuple(shape * (merged, 1, 1)), voxel_mm / (merged, 1, 1))
    hu = thin.hu.reshape(shape[0], merged, *shape[1:]).mean(1)
    return Scan.from_array(hu, voxel_mm, thin.geometry.to_patient([(merged - 1) / 2, 0, 0]))


def _phantom(
    rng: np.random.Generator, lung: Scan, site_mm: Array, kind: str, contact: str, diameter_mm: float
) -> Phantom:
    radius = _radius(rng)
    inside = radius < 1
    step_mm = diameter_mm * np.cbrt(np.pi / 6 / inside.sum())
    core_share = {GROUND_GLASS: 0.0, PART_SOLID: rng.uniform(np.clip(3 / diameter_mm, 0.3, 0.5), 0.65)}.get(
        kind, 1.0
    )
    lung_hu = lung_level_hu(lung.hu)
    tissue_hu = rng.uniform(400, 1200) if kind == CALCIFIED else rng.uniform(0, 70)
    haze = rng.uniform(0.2, 0.5)
    cover = np.where(radius < core_share, 1, haze * inside).astype(np.float32)

    geometry, scans = lung.geometry, []
    cutoff_per_mm, boost = rng.uniform(0.55, 0.9), rng.choice([0, rng.uniform(0, 3)])
    for _ in range(2 if kind == SOLID else 1):
        centre = geometry.to_index(site_mm) + rng.uniform(-0.5, 0.5, 3) * np.minimum(
            1, 1 / np.array(geometry.spacing_mm)
        )
        offsets_mm = [
            (np.arange(size) - at)[:, None] * mm - centred_places(_POINTS, step_mm)
            for size, at, mm in zip(geometry.shape, centre, geometry.spacing_mm, strict=True)
        ]
        slice_mm = geometry.spacing_mm[0]
        profiles = [np.maximum(1 - np.abs(offsets_mm[0]) / slice_mm, 0) / slice_mm]
        profiles += [
            _kernel(offset_mm, min(cutoff_per_mm, 0.55 / step_mm), boost) for offset_mm in offsets_mm[1:]
        ]
        shown = along_axes([(profile * step_mm).astype(np.float32) for profile in profiles], cover)
        noise = ndimage.gaussian_filter(rng.standard_normal(geometry.shape, np.float32), (0, 0.6, 0.6))
        noise_hu = np.hypot(_ADDED_NOISE_HU, _INNER_NOISE_HU * shown.clip(0, 1))
        hu = lung.hu + shown * (tissue_hu - lung.hu) + noise / noise.std() * noise_hu
        scans.append(Scan(geometry, hu.astype(np.float32)))
    core_hu = lung_hu + haze * (tissue_hu - lung_hu) if kind == GROUND_GLASS else tissue_hu
    volume_mm3 = float(inside.sum() * step_mm**3)
    return Phantom(kind, contact, slice_mm, volume_mm3, core_share * diameter_mm, core_hu, site_mm, scans)


def _radius(rng: np.random.Generator) -> Array:
    """A field on a cube that is 1 on the shape's surface, and shrinks towards its middle."""
    axis = centred_places(_POINTS, 2 * _WIDTH / _POINTS).astype(np.float32)
    cube = np.stack(np.meshgrid(axis, axis, axis, indexing="ij"))
    turn = Rotation.random(random_state=rng).as_matrix() / rng.uniform(0.8, 1.15, (3, 1))
    points, power = np.tensordot(turn.astype(np.float32), cube, 1), np.float32(rng.uniform(1.6, 2.8))
    x, y, z = points / np.sqrt(np.square(points).sum(0))
    terms = (x * y * z * 3, x * (x * x - 3 * y * y), z * (x * x - y * y) * 2, x * y * (x * x - y * y) * 4)
    bumps = sum(term * np.float32(rng.normal(0, 0.07)) for term in terms)
    return (np.abs(points) ** power).sum(0) ** (1 / power) / (1 + bumps)


def _kernel(offsets_mm: Array, cutoff_per_mm: float, boost: float) -> Array:
    """The line spread function of a Hann window, with the frequencies that `boost` raises."""
    count = 48
    shares = (np.arange(count) + 0.5) / count
    transfer = np.cos(np.pi / 2 * shares) ** 2 * (1 + boost * shares**2 * 2)
    table_mm = np.linspace(0, 6 / cutoff_per_mm, 200)
    table = (
        np.cos(2 * np.pi * np.outer(table_mm, shares * cutoff_per_mm)) @ transfer * 2 * cutoff_per_mm / count
    )
    return np.interp(np.abs(offsets_mm), table_mm, table, right=0)
