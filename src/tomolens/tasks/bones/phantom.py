"""A generated lumbar spine with a sclerotic and a lytic lesion, for the demo."""

import numpy as np
from scipy import ndimage

from tomolens.core.arrays import Array, Hu
from tomolens.core.padding import AIR_HU
from tomolens.core.regions import Annotation
from tomolens.core.scan import Scan
from tomolens.tasks.bones.textures import Imaging

_SCLEROTIC, _LYTIC = Annotation((1.0, -25.0, 16.0), 15.0), Annotation((-2.0, -21.0, -18.0), 17.0)
LESIONS = (_SCLEROTIC, _LYTIC)

_SHAPE, _VOXEL_MM = (72, 144, 144), (2.0, 1.0, 1.0)
_LEVEL_MM, _DISC_MM = 35.0, 8.0
_FAT_HU, _MUSCLE_HU, _MARROW_HU = -95, 50, 185

Triple = tuple[float, float, float]


def spine_phantom() -> Scan:
    """Four vertebrae in a 144 mm cube about the origin, with the noise of a usual dose."""
    axes = [(np.arange(count) - (count - 1) / 2) * mm for count, mm in zip(_SHAPE, _VOXEL_MM, strict=True)]
    z, y, x = np.ix_(*(axis.astype(np.float32) for axis in axes))
    rng, imaging = np.random.default_rng(5), Imaging(_VOXEL_MM, _VOXEL_MM[0], 0.0)
    hu = _anatomy(np.abs(x), y - z**2 / 600, z % _LEVEL_MM - _LEVEL_MM / 2, imaging.texture(rng, _SHAPE, 0.9))
    lobes_mm, mottle = 0.6 * imaging.texture(rng, _SHAPE, 3.0), imaging.texture(rng, _SHAPE, 1.5)
    for annotation, lesion_hu in ((_SCLEROTIC, 680 + 70 * mottle), (_LYTIC, 40 + 5 * mottle)):
        _paint(
            hu,
            _depth_mm((x, y, z), annotation.position_mm, (annotation.diameter_mm / 2,) * 3) + lobes_mm,
            lesion_hu,
        )
    hu = ndimage.gaussian_filter(hu, (0.3, 0.55, 0.55)) + 12 * rng.standard_normal(_SHAPE, np.float32)
    return Scan.from_array(np.rint(hu), _VOXEL_MM, [axis[0] for axis in axes[::-1]])


def _anatomy(x: Array, y: Array, z: Array, trabeculae: Hu) -> Hu:
    """`x` runs from the midline, `y` follows the spine's curve, and `z` is from each vertebra's middle."""
    hu, across = np.full(_SHAPE, AIR_HU, np.float32), (x, y, np.zeros(1, np.float32))
    _paint(hu, 60 - y - x**2 / 900, _FAT_HU)
    for (centre_x, centre_y), (radius_x, radius_y), tissue_hu in (
        ((27, 27), (27, 22), _MUSCLE_HU),
        ((39, -20), (15, 19), _MUSCLE_HU),
        ((0, 20), (7, 28), _MUSCLE_HU),
        ((14, -53), (11, 10), 45),  # the aorta and the vena cava
        ((0, -23), (25, 19), 85),  # discs
    ):
        _paint(hu, _depth_mm(across, (centre_x, centre_y, 0), (radius_x, radius_y, 1e4)), tissue_hu)
    waist_mm = 2.5 * np.cos(z * np.float32(np.pi / (_LEVEL_MM - _DISC_MM))) ** 2
    wall_mm = _depth_mm(across, (0, -23, 0), (25, 19, 1e4)) - waist_mm
    body_mm = np.minimum(wall_mm, (_LEVEL_MM - _DISC_MM) / 2 - np.abs(z))
    arch_mm = np.maximum.reduce(
        [
            _depth_mm((x, y, z), centre, radii)
            for centre, radii in (
                ((14, -1, 4), (5, 15, 7)),  # pedicle
                ((27, 5, 4), (17, 4, 5)),  # transverse process
                ((0, 13, -2), (19, 7, 13)),  # lamina
                ((17, 12, 0), (6, 6, 21)),  # articular processes
                ((0, 29, -6), (4.5, 17, 9)),  # spinous process
            )
        ]
    )
    canal_mm = _depth_mm(across, (0, 2.5, 0), (10, 8, 1e4))
    bone_mm = np.minimum(np.maximum(body_mm, arch_mm), -canal_mm)
    _paint(hu, canal_mm, 20)
    _paint(hu, bone_mm, np.where(y > -4, np.float32(850), np.float32(620)))
    _paint(hu, bone_mm - 1.5, _MARROW_HU + 22 * trabeculae)
    return hu


def _depth_mm(xyz: tuple[Array, Array, Array], centre_mm: Triple, radii_mm: Triple) -> Array:
    """Roughly how far each point lies inside an ellipsoid."""
    squared = sum(((axis - at) / mm) ** 2 for axis, at, mm in zip(xyz, centre_mm, radii_mm, strict=True))
    return (1 - np.sqrt(squared)) * min(radii_mm)


def _paint(hu: Hu, depth_mm: Array, tissue_hu: Array | float) -> None:
    hu += np.clip(depth_mm / 1.2 + 0.5, 0, 1) * (tissue_hu - hu)
