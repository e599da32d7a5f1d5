"""Carrying one labelled chest's structures onto another chest."""

import numpy as np
import SimpleITK as sitk
from scipy import ndimage

VOXEL_MM = np.array([3.0, 1.5, 1.5])
# Registration works on 6 mm voxels.
SHRINK = (2, 4, 4)
ITERATIONS, SMOOTHING_VOXELS = 40, 1.6


def carry_over(labels, source, target):
    """`labels` of the source on the target's grid. Each chest is its HU and a mask of its lungs."""
    moving, fixed = _sketch(*source), _sketch(*target)
    start = _scaling(source[1], target[1])
    moving = sitk.Resample(moving, fixed, start, useNearestNeighborExtrapolator=True)
    field = None
    for shrink in (4, 2, 1):
        blur_mm = 3.0 * shrink
        pair = [
            sitk.Shrink(sitk.SmoothingRecursiveGaussian(one, blur_mm), [shrink] * 3)
            for one in (fixed, moving)
        ]
        demons = sitk.FastSymmetricForcesDemonsRegistrationFilter()
        demons.SetNumberOfIterations(ITERATIONS)
        demons.SetStandardDeviations(SMOOTHING_VOXELS)
        if field is not None:
            pair.append(sitk.Resample(field, pair[0], useNearestNeighborExtrapolator=True))
        field = demons.Execute(*pair)
    both = sitk.CompositeTransform([start, sitk.DisplacementFieldTransform(field)])
    grid = _image(target[1].astype(np.uint8))
    return sitk.GetArrayFromImage(sitk.Resample(_image(labels), grid, both, sitk.sitkNearestNeighbor))


def _image(values):
    image = sitk.GetImageFromArray(values)
    image.SetSpacing(VOXEL_MM[::-1].tolist())
    return image


def _sketch(hu, lungs):
    """Lungs dark and bone bright. Air outside is like flesh, since patients differ most in their fat."""
    bone = np.clip((ndimage.uniform_filter(hu, (1, 3, 3)) - 120) / 150, 0, 1)
    return sitk.BinShrink(_image(np.where(lungs, -1, bone).astype(np.float32)), SHRINK[::-1])


def _scaling(source_lungs, target_lungs):
    """Takes the box around the target's lungs to that around the source's."""
    source, target = (
        np.percentile(np.argwhere(lungs)[::20] * VOXEL_MM, [1, 99], axis=0)[:, ::-1]
        for lungs in (source_lungs, target_lungs)
    )
    scale = np.diff(source, axis=0)[0] / np.diff(target, axis=0)[0]
    return sitk.AffineTransform(np.diag(scale).ravel().tolist(), (source[0] - scale * target[0]).tolist())
