"""A scan's own voxels, laid out as the axial slices that a 2D network expects."""

import numpy as np

from tomolens.core.scan import Scan
from tomolens.core.volumes import on_grid


def upright(scan: Scan) -> Scan:
    """As `on_grid`, at the scan's own spacing."""
    nearest = np.abs(scan.geometry.affine[2::-1, :3] / scan.geometry.spacing_mm).argmax(1)
    along, down, across = np.array(scan.geometry.spacing_mm)[nearest].tolist()
    return on_grid(scan, (along, down, across))
