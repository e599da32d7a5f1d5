"""Super-resolution: smaller pixels, thinner slices, or both."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np

from tomolens.core.arrays import Hu, bicubic, block_means, repeat_pixels
from tomolens.core.errors import TomolensError
from tomolens.core.grids import with_pixels
from tomolens.core.padding import without_padding
from tomolens.core.resample import in_acquired_plane
from tomolens.core.scan import Derivation, Scan
from tomolens.core.units import require_hu
from tomolens.models.loading import ModelChoice, load_model
from tomolens.models.runtime import Model
from tomolens.tasks.sharpen import Sharpen

PIXELS, SLICES, EDGES = "upscale", "upscale-slices", "sharpen"
# The most that Tomolens itself reads.
MAX_SIDE = 2048


def upscale(
    scan: Scan,
    scale: int | None = None,
    slice_mm: float | None = None,
    model: ModelChoice | Sequence[ModelChoice] = None,
    sharpen: bool = False,
) -> Scan:
    """The scan on a finer grid over the same extent, computed as its slices are asked for."""
    models = upscalers(scale, slice_mm, model, sharpen)
    require_hu(scan)

    def process(slices: Scan) -> Scan:
        if sharpen:
            slices = Sharpen(models[EDGES])(slices)
        if slice_mm is not None:
            from tomolens.tasks.upscale.slice_interpolation import interpolate_slices

            # Before enlarging, while the slices are still small.
            slices = interpolate_slices(slices, slice_mm, models[SLICES])
        return enlarge(slices, scale or 2, models[PIXELS]) if PIXELS in models else slices

    return in_acquired_plane(scan, process)


def upscalers(
    scale: int | None,
    slice_mm: float | None,
    model: ModelChoice | Sequence[ModelChoice],
    sharpen: bool = False,
) -> dict[str, Model]:
    """By task, the models that `upscale` would use."""
    if scale not in (None, 2, 4):
        raise TomolensError(f"The scale is 2 or 4, not {scale}.")
    tasks = [SLICES] * (slice_mm is not None) + [PIXELS] * (scale is not None or slice_mm is None)
    choices = [model] if model is None or isinstance(model, str | Path | Model) else model
    given = [load_model(choice) for choice in choices if choice is not None]
    tasks += [EDGES] * sharpen
    by_task = {}
    for chosen in given:
        # Without `sharpen`, a sharpener such as SRCNN serves the plane, after bicubic enlargement.
        task = PIXELS if chosen.task == EDGES and not sharpen else chosen.task
        if task not in tasks:
            needs = {PIXELS: "needs `scale`", SLICES: "needs `slice_mm`"}.get(task, "is no upscaler")
            raise TomolensError(f"The model {chosen.name} {needs}: its task is {chosen.task}.")
        if task in by_task:
            raise TomolensError(
                "Give at most one model for the plane, one across slices, and one to sharpen."
            )
        by_task[task] = chosen
    return {task: by_task.get(task) or load_model(None, task) for task in tasks}


def enlarge(scan: Scan, scale: int, model: Model) -> Scan:
    """`scale` times the rows and columns. At 1, a same-size model such as SRCNN only sharpens."""
    rows, columns = (size * scale for size in scan.geometry.size)
    if max(rows, columns) > MAX_SIDE:
        raise TomolensError(f"The slices would have {rows}x{columns} pixels; the limit is {MAX_SIDE} a side.")

    def compute(index: int) -> Hu:
        hu = scan.slice(index)
        filled, padding = without_padding(hu)
        result = _enlarged_slice(filled, scale, model)
        return (
            np.where(repeat_pixels(padding, scale), repeat_pixels(hu, scale), result)
            if padding.any()
            else result
        )

    step = Derivation(f"upscaled x{scale}", f"Pixels divided by {scale} with model {model.identity}.")
    return scan.derive(
        compute, step, with_pixels(scan.geometry, (rows, columns)), model.notes_for(scan.geometry)
    )


def _enlarged_slice(hu: Hu, scale: int, model: Model) -> Hu:
    own = model.preprocessing.scale
    if own == 1:
        return model.run(bicubic(hu, scale)[None])[0]
    reached = 1
    while reached < max(scale, 2):
        hu, reached = model.run(hu[None])[0], reached * own
    return block_means(hu, reached // scale) if reached > scale else hu
