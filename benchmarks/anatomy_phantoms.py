"""The built-in phantoms with labels, so that the demo and the tests can use the shipped network."""

import numpy as np

from benchmarks.anatomy_relabelling import IGNORED, SPINE, fill_slices
from tomolens.core.volumes import on_grid
from tomolens.simulate.phantom import body_phantom
from tomolens.tasks.anatomy.structures import LABELS
from tomolens.tasks.bones.phantom import LESIONS, spine_phantom
from tomolens.tasks.nodules.phantom import chest_phantom


def labelled_phantoms(voxel_mm):
    """Each one's name, scan, grid and labels."""
    for name, scan, label in (
        ("chest", chest_phantom(90, 240, 3.0), _chest),
        ("trunk", body_phantom(44, 240, 3.0), _trunk),
        ("spine", spine_phantom(), _spine),
    ):
        grid = on_grid(scan, voxel_mm)
        points_mm = grid.geometry.to_patient(np.moveaxis(np.indices(grid.hu.shape), 0, -1))
        labels = label(grid.hu, points_mm).astype(np.uint8)
        # With an ignored voxel, a phantom is not drawn as often as a fully labelled patient.
        labels[:2, :2, :2] = IGNORED
        yield f"phantom-{name}", scan, grid, labels


def _inside(points_mm, centre_mm, radii_mm):
    return (((points_mm - centre_mm) / radii_mm) ** 2).sum(-1) < 1


def _chest(hu, points_mm):
    x, y, z = np.moveaxis(points_mm, -1, 0)
    lungs = _inside(np.abs(points_mm), (72, 0, 0), (58, 72, 120))
    lungs &= ~_inside(points_mm, (10, -30, -45), (48, 40, 60)) & (np.hypot(x - 18, y - 18) > 12)
    lower = y > 0.8 * z + 5
    left = np.where(lower, LABELS["lung_lower_lobe_left"], LABELS["lung_upper_lobe_left"])
    right = np.where(z > 0, LABELS["lung_upper_lobe_right"], LABELS["lung_middle_lobe_right"])
    right = np.where(lower, LABELS["lung_lower_lobe_right"], right)
    return _with_bones(np.where(x > 0, left, right) * lungs, hu, points_mm)


def _trunk(hu, points_mm):
    x, y, z = np.moveaxis(points_mm, -1, 0)
    lungs = _inside(np.stack([np.abs(x), y, z], -1), (72, 30, 45), (52, 46, 38)) & (hu < -400)
    lobes = np.where(x > 0, LABELS["lung_lower_lobe_left"], LABELS["lung_lower_lobe_right"])
    return _with_bones(lobes * lungs, hu, points_mm)


def _with_bones(labels, hu, points_mm):
    x, y, _ = np.moveaxis(points_mm, -1, 0)
    canal, aorta = np.hypot(x / 9, (y - 69) / 8) < 1, np.hypot(x - 18, y - 17) < 9
    ribs = np.where(x > 0, LABELS["rib_left"], LABELS["rib_right"])
    return np.where(fill_slices(hu > 260) & ~canal & ~aorta, np.where(np.abs(x) < 40, SPINE, ribs), labels)


def _spine(hu, points_mm):
    x, y, z = np.moveaxis(points_mm, -1, 0)
    canal = np.hypot(x / 9, (y - z**2 / 600 - 2.5) / 7) < 1
    discs = (np.abs(z % 35 - 17.5) > 13.5) & (y < -4)
    bone = fill_slices(hu > 140) | _inside(points_mm, LESIONS[1].position_mm, 10)
    return SPINE * (bone & ~canal & ~discs)
