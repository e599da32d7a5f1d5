"""Two simulated visits from one real chest scan, with nodules whose places and volumes are known.

The later visit is the scan after another breath, turned a little, at another table position, in another
field of view and under another kernel. SimpleITK moves it, so no code is shared with the alignment. The
lung does not slide along the ribs, and the scan's own noise is in both visits, under the new noise of each.
"""

from dataclasses import dataclass

import numpy as np
import SimpleITK as sitk
from scipy import ndimage
from scipy.spatial.transform import Rotation

from tomolens.core.geometry import Geometry
from tomolens.core.padding import PADDING_HU
from tomolens.core.scan import Scan
from tomolens.core.volumes import on_grid, upright
from tomolens.tasks.anatomy.inference import anatomy_of

DAYS = 365
BREATH_MM, TURN_DEG, TABLE_MM, RIPPLE_MM = (10, 30), 3.0, 150.0, 2.0
NEW_NOISE_HU, NODULE_HU = 20.0, 30.0
DIAMETERS_MM, APART_MM, NEIGHBOUR_MM = (5.0, 14.0), 30.0, 5.0
# Twenty nodules: the volume of each at the two visits, as a multiple of its own size.
FATES = {"stable": (1, 1), "doubled": (1, 2), "halved": (2, 1), "new": (0, 1), "gone": (1, 0)}
COUNTS = {"stable": 9, "doubled": 6, "halved": 1, "new": 2, "gone": 2}
_NODE_MM, _FINE_MM, _BLUR_MM = 8.0, 0.3, 0.45


@dataclass(frozen=True)
class Nodule:
    """`diameter_mm` is that of the ball with its volume, at the visit where that is smaller."""

    fate: str
    diameter_mm: float
    earlier_mm: np.ndarray
    later_mm: np.ndarray


class Patient:
    """One scan before and after a breath, from which any number of pairs can be drawn."""

    def __init__(self, scan, rng):
        whole = upright(scan)
        self.earlier = Scan.from_array(whole.hu, whole.geometry.spacing_mm, whole.geometry.positions_mm[0])
        lung_mm = lung_points_mm(self.earlier)
        low_mm, high_mm = lung_mm.min(0), lung_mm.max(0)
        table_mm = rng.uniform(-1, 1, 3) * TABLE_MM
        voxel_mm = np.array(self.earlier.geometry.spacing_mm) * [1, *[rng.uniform(0.9, 1.1)] * 2]
        field_mm = (high_mm - low_mm)[:2].max() + rng.uniform(30, 60)
        extent_mm = np.array([high_mm[2] - low_mm[2] + 2 * BREATH_MM[1], field_mm, field_mm])
        origin_mm = (low_mm + high_mm) / 2 + table_mm - extent_mm[::-1] / 2
        grid = Geometry.axial(tuple((extent_mm / voxel_mm).astype(int)), voxel_mm, origin_mm)
        self._transform = _breath(grid, table_mm, low_mm, high_mm, rng)
        blank = _image(np.zeros(grid.shape, np.float32), grid)
        source = _image(self.earlier.hu, self.earlier.geometry)
        hu = sitk.GetArrayFromImage(
            sitk.Resample(source, blank, self._transform, sitk.sitkLinear, PADDING_HU)
        )
        rows, columns = np.ogrid[-1 : 1 : 1j * grid.size[0], -1 : 1 : 1j * grid.size[1]]
        hu[:, np.hypot(rows, columns) > 1] = PADDING_HU
        self.later = Scan(grid, hu)
        lung_mm = lung_points_mm(self.later)
        depths_mm, ends_mm = self.to_earlier(lung_mm)[:, 2], self.earlier.geometry.positions_mm[[0, -1], 2]
        self.lung_mm = lung_mm[np.abs(depths_mm[:, None] - ends_mm).min(1) > DIAMETERS_MM[1]]

    def to_earlier(self, points_mm):
        """The true place at the earlier visit of (n, 3) points of the later."""
        return np.array([self._transform.TransformPoint(point.tolist()) for point in points_mm])

    def visits(self, rng, thicker=1):
        """The earlier scan, the later one with slices `thicker` times as thick, and their nodules."""
        fates = rng.permutation([fate for fate, count in COUNTS.items() for _ in range(count)]).tolist()
        diameters_mm = np.exp(rng.uniform(*np.log(DIAMETERS_MM), len(fates)))
        later_mm = self._places_mm(diameters_mm, rng)
        nodules = list(map(Nodule, fates, diameters_mm, self.to_earlier(later_mm), later_mm))
        earlier, later = (Scan(scan.geometry, scan.hu.copy()) for scan in (self.earlier, self.later))
        for nodule in nodules:
            seed, places_mm = rng.integers(2**32), (nodule.earlier_mm, nodule.later_mm)
            for scan, place_mm, share in zip((earlier, later), places_mm, FATES[nodule.fate], strict=True):
                if share:
                    _insert(scan, place_mm, nodule.diameter_mm * np.cbrt(share), np.random.default_rng(seed))
        return _reimage(earlier, 0, 1, rng), _reimage(later, rng.uniform(-0.5, 1), thicker, rng), nodules

    def _places_mm(self, diameters_mm, rng):
        """Anywhere in the lung, against walls and vessels too. The last three lie beside the first three."""
        places = []
        for number, diameter_mm in enumerate(diameters_mm):
            apart_mm = np.linalg.norm(self.lung_mm[:, None] - np.reshape(places, (-1, 3)), axis=2)
            gaps_mm = apart_mm - np.cbrt(2) * (diameters_mm[:number] + diameter_mm) / 2
            free = (apart_mm > APART_MM).all(1)
            if (neighbour := number + 3 - len(diameters_mm)) >= 0:
                free = (gaps_mm > NEIGHBOUR_MM).all(1) & (gaps_mm[:, neighbour] < 2 * NEIGHBOUR_MM)
            places.append(rng.choice(self.lung_mm[free]) + rng.uniform(-1, 1, 3))
        return np.array(places)


def lung_points_mm(scan):
    """(n, 3) LPS points, 4 mm apart, in aerated lung and at least that far from its wall."""
    grid = on_grid(scan, (4.0, 4.0, 4.0))
    lung = anatomy_of(scan).lungs(grid.geometry) & ndimage.binary_erosion(grid.hu < -500)
    return grid.geometry.to_patient(np.argwhere(lung))


def _breath(grid, table_mm, low_mm, high_mm, rng):
    """From the later scan to the earlier. The apex stays, while the base and the front of the chest move."""
    nodes = np.ceil(np.multiply(grid.shape, grid.spacing_mm) / _NODE_MM).astype(int) + 3
    lattice = Geometry.axial(tuple(nodes), (_NODE_MM,) * 3, grid.positions_mm[0] - _NODE_MM)
    later_mm = lattice.to_patient(np.moveaxis(np.indices(nodes), 0, -1))
    centre_mm, turn = (low_mm + high_mm) / 2, Rotation.from_rotvec(np.radians(rng.normal(0, TURN_DEG / 2, 3)))
    places_mm = (later_mm - table_mm - centre_mm) @ turn.as_matrix() + centre_mm
    leftward, backward, upward = np.moveaxis((places_mm - low_mm) / (high_mm - low_mm), -1, 0).clip(0, 1)
    depth_mm = rng.choice([-1, 1]) * rng.uniform(*BREATH_MM)
    sides = 1 + rng.uniform(-0.4, 0.4) * (2 * leftward - 1)
    places_mm[..., 2] += depth_mm * (1 - upward) ** 1.5 * (0.6 + 0.4 * backward) * sides
    places_mm[..., 1] += 0.3 * depth_mm * (1 - backward)
    places_mm[..., 0] -= 0.15 * depth_mm * (2 * leftward - 1) * (1 - upward)
    ripples = ndimage.gaussian_filter(rng.standard_normal(places_mm.shape), (4, 4, 4, 0), mode="wrap")
    shifts_mm = places_mm + RIPPLE_MM * ripples / ripples.std() - later_mm
    return sitk.DisplacementFieldTransform(_image(shifts_mm, lattice))


def _image(values, grid):
    image = sitk.GetImageFromArray(values)
    image.SetSpacing(grid.spacing_mm[::-1])
    image.SetOrigin(grid.positions_mm[0].tolist())
    return image


def _insert(scan, centre_mm, diameter_mm, rng):
    """Draw a lobed solid nodule of exactly that volume, in place, under the scanner's blur."""
    geometry, half = scan.geometry, int((0.8 * diameter_mm + 4) / _FINE_MM)
    axis_mm = np.arange(-half, half + 1, dtype=np.float32) * _FINE_MM
    distances = []
    for _ in range(4):
        lobe_mm, stretch = rng.normal(0, 0.1, 3) * diameter_mm, np.exp(rng.uniform(-0.15, 0.15, 3))
        squares = [
            np.square((axis_mm - at) * by, dtype=np.float32) for at, by in zip(lobe_mm, stretch, strict=True)
        ]
        distances.append(sum(np.ix_(*squares)))
    nearest, count = np.min(distances, axis=0), round(np.pi / 6 * (diameter_mm / _FINE_MM) ** 3)
    share = (nearest < np.partition(nearest.ravel(), count)[count]).astype(np.float32)
    shift_mm = (np.array(ndimage.center_of_mass(share)) - half) * _FINE_MM
    middle, box = geometry.to_index(centre_mm), []
    sigmas_mm = (max(geometry.spacing_mm[0] / 2.355, _BLUR_MM), _BLUR_MM, _BLUR_MM)
    for at, mm, size, sigma_mm, off_mm in zip(
        middle, geometry.spacing_mm, geometry.shape, sigmas_mm, shift_mm, strict=True
    ):
        indices = np.flatnonzero(np.abs(np.arange(size) - at) * mm < axis_mm[-1])
        bells = np.exp(-0.5 * ((axis_mm[:, None] - off_mm - (indices - at) * mm) / sigma_mm) ** 2)
        share = np.tensordot(share, bells * _FINE_MM / (sigma_mm * np.sqrt(2 * np.pi)), (0, 0))
        box.append(indices)
    scan.hu[np.ix_(*box)] += share * np.maximum(NODULE_HU - scan.hu[np.ix_(*box)], 0)


def _reimage(scan, sharpening, thicker, rng):
    """With new noise, a sharper kernel (or a softer, if negative) and thicker slices."""
    planes = []
    for start in range(0, len(scan) - thicker + 1, thicker):
        plane = scan.hu[start : start + thicker].mean(0)
        hu = np.maximum(plane, -1024)
        noise = ndimage.uniform_filter(rng.standard_normal(hu.shape, np.float32), 2) * (2 * NEW_NOISE_HU)
        hu += np.float32(sharpening) * (hu - ndimage.uniform_filter(hu, 3)) + noise
        planes.append(np.where(plane < -1100, np.float32(PADDING_HU), hu))
    spacing_mm = np.multiply(scan.geometry.spacing_mm, (thicker, 1, 1))
    return Scan.from_array(planes, spacing_mm, scan.geometry.to_patient([(thicker - 1) / 2, 0, 0]))
