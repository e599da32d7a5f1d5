"""A 2D classifier's opinion of nodule candidates."""

from collections.abc import Iterable

import numpy as np
from numpy.typing import ArrayLike

from tomolens.core.arrays import Array
from tomolens.core.errors import NotFiniteError, TomolensError
from tomolens.core.parallel import ordered_map
from tomolens.core.scan import Scan
from tomolens.models.runtime import Model
from tomolens.tasks.nodules.axial_patches import AxialPatch


def patch_logits(model: Model, scan: Scan, positions_mm: ArrayLike) -> Array:
    """(n,) log odds of a nodule at each of (n, 3) LPS points, judged from the axial plane through it."""
    side, pixel_mm = _view_of(model)
    points, scan = np.reshape(positions_mm, (-1, 3)), scan.load()
    return logits_of(model, (AxialPatch.cut(scan, point, side * pixel_mm / 2) for point in points))


def logits_of(model: Model, patches: Iterable[AxialPatch]) -> Array:
    """(n,) log odds that each patch is centred on a nodule."""
    view = _view_of(model)
    results = ordered_map(lambda patch: model.function(patch.view(*view)[None]).item(), patches)
    logits = np.fromiter(results, np.float64)
    if not np.isfinite(logits).all():
        raise NotFiniteError(f"The model {model.name} gave values that are not numbers.")
    return logits


def _view_of(model: Model) -> tuple[int, float]:
    steps = model.preprocessing
    if steps.side is None or steps.voxel_mm is None:
        raise TomolensError(f"The model {model.name} does not classify patches.")
    return steps.side, steps.voxel_mm[1]
