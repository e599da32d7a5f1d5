"""Generated shapes: a disc to insert into a slice, and an upper abdomen for the demo and for tests."""

import numpy as np
from scipy import ndimage

from tomolens.core.arrays import Hu
from tomolens.core.padding import AIR_HU
from tomolens.core.scan import Scan

FIELD_MM = 360.0
_BLUR_MM = 0.55

# (x, y, z), radii, HU; LPS mm, each painted over those before it.
Ellipsoid = tuple[tuple[float, float, float], tuple[float, float, float], float]
LONG = 1e4
_TRUNK: list[Ellipsoid] = [
    ((0, 0, 0), (165, 118, LONG), 20),  # skin
    ((0, 0, 0), (163, 116, LONG), -105),  # fat
    ((0, 2, 0), (150, 103, LONG), 50),  # body wall
    ((0, -3, 0), (136, 86, LONG), -95),  # visceral fat
    ((-72, 30, 45), (52, 46, 38), -850),  # lungs
    ((72, 30, 45), (52, 46, 38), -850),
    ((-66, -14, -8), (66, 58, 50), 105),  # liver
    ((-14, -48, -8), (52, 30, 45), 105),
    ((92, 28, -8), (32, 36, 42), 115),  # spleen
    ((72, -34, 0), (36, 30, 55), 55),  # stomach
    ((72, -34, 0), (32, 26, 50), 10),
    ((72, -50, 0), (20, 9, 40), -990),
    ((14, 12, 0), (11, 11, LONG), 210),  # aorta
    ((20, 19, 0), (1.6, 1.6, 8), 700),  # a calcification in its wall
    ((-16, 8, 0), (12, 9, LONG), 150),  # vena cava
    ((-28, 80, 0), (24, 16, LONG), 55),  # back muscles
    ((28, 80, 0), (24, 16, LONG), 55),
    ((0, 68, 0), (15, 14, LONG), 520),  # vertebra
    ((0, 88, 0), (3.5, 13, LONG), 520),
    ((0, 44, 0), (21, 17, LONG), 560),
    ((0, 44, 0), (19, 15, LONG), 190),
    ((0, 69, 0), (9, 8, LONG), 20),
    ((-98, -22, 0), (9, 9, 9), 70),  # faint liver lesions
    ((-58, 20, 0), (6, 6, 6), 70),
    ((-30, -54, 0), (4, 4, 4), 60),
]


def body_phantom(slices: int = 12, size: int = 512, slice_mm: float = 3.0) -> Scan:
    """A noise-free scan, `size` pixels across a 360 mm field, centred on the origin."""
    return paint_phantom(_TRUNK + ribs_of_trunk() + _vessels(), slices, size, slice_mm)


def paint_phantom(shapes: list[Ellipsoid], slices: int, size: int, slice_mm: float) -> Scan:
    """The shapes in air, as a scanner blurs them."""
    pixel_mm = FIELD_MM / size
    axis = ((np.arange(size) - (size - 1) / 2) * pixel_mm).astype(np.float32)
    heights = (np.arange(slices) - slices // 2) * slice_mm

    def paint(z_mm: float) -> Hu:
        image = np.full((size, size), AIR_HU, np.float32)
        for (x, y, z), (rx, ry, rz), value in shapes:
            squared = 1 - ((z_mm - z) / rz) ** 2
            if squared <= 0:
                continue
            rows, columns = (
                slice(*np.searchsorted(axis, [mid - r - pixel_mm, mid + r + pixel_mm]))
                for mid, r in ((y, ry), (x, rx))
            )
            radius = np.hypot((axis[rows, None] - y) / ry, (axis[columns] - x) / rx)
            cover = np.clip((squared**0.5 - radius) * min(rx, ry) / pixel_mm + 0.5, 0, 1)
            image[rows, columns] += cover * (value - image[rows, columns])
        return ndimage.gaussian_filter(image, _BLUR_MM / pixel_mm)

    origin_mm = (float(axis[0]), float(axis[0]), float(heights[0]))
    return Scan.from_array([paint(z) for z in heights], (slice_mm, pixel_mm, pixel_mm), origin_mm)


def ribs_of_trunk() -> list[Ellipsoid]:
    ribs: list[Ellipsoid] = []
    for angle in np.radians([-35, -5, 25, 55, 125, 155, 185, 215]):
        centre = (143 * np.cos(angle), 95 * np.sin(angle), 0.0)
        rx, ry = 4.5 + 4 * abs(np.sin(angle)), 4 + 4 * abs(np.cos(angle))
        ribs += [(centre, (rx, ry, LONG), 750), (centre, (rx - 2, ry - 2, LONG), 260)]
    return ribs


def _vessels() -> list[Ellipsoid]:
    rng = np.random.default_rng(7)
    vessels: list[Ellipsoid] = []
    for angle, reach in zip(np.arange(18) * 2.4, np.sqrt(np.arange(0.5, 18) / 18), strict=True):
        centre = (-68 + 50 * reach * np.cos(angle), -16 + 42 * reach * np.sin(angle), rng.uniform(-10, 5))
        radius = 3.6 - 2.6 * reach
        vessels.append((centre, (radius * rng.uniform(1, 1.8), radius * rng.uniform(1, 1.4), 22), 185))
    return vessels


def disc(shape: tuple[int, ...], centre: tuple[float, float], diameter_mm: float, pixel_mm: float) -> Hu:
    """The share of each pixel, 0 to 1, that a disc at fractional (row, column) `centre` covers."""
    rows = np.arange(shape[0], dtype=np.float32)[:, None] - np.float32(centre[0])
    columns = np.arange(shape[1], dtype=np.float32) - np.float32(centre[1])
    return np.clip(np.float32(diameter_mm / pixel_mm / 2 + 0.5) - np.hypot(rows, columns), 0, 1)
