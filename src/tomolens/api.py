"""The functions that `import tomolens` offers. Each returns its result whole, in memory."""

import time
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

from tomolens.core.errors import require_extra
from tomolens.core.scan import Scan
from tomolens.io.names import expanded
from tomolens.models.runtime import Model
from tomolens.tasks.catalogue import ModelChoice, load_model

if TYPE_CHECKING:
    from tomolens.datasets.cohort import Data


def denoise(scan: Scan, model: ModelChoice = None, strength: float = 1.0) -> Scan:
    """Remove noise.

    Args:
        model: A method's name, a run's folder or a `Model`. By default the shipped denoiser.
        strength: From 0, which returns the input's values exactly, to 1.
    """
    from tomolens.tasks.denoise import denoise

    return denoise(scan, model, strength).loaded()


def upscale(
    scan: Scan,
    scale: int | None = None,
    slice_mm: float | None = None,
    model: ModelChoice | Sequence[ModelChoice] = None,
) -> Scan:
    """The scan on a finer grid over the same extent.

    Args:
        scale: 2 or 4 times the rows and columns. 2 if `slice_mm` is not given either.
        slice_mm: The new slice thickness.
        model: One in place of the default for its direction, or one for each direction.
    """
    from tomolens.tasks.upscale import upscale

    return upscale(scan, scale, slice_mm, model).loaded()


def simulate_dose(scan: Scan, dose: float = 0.25, seed: int = 0) -> Scan:
    """Add the noise that the scan would have at `dose` times its own dose."""
    from tomolens.tasks.simulate import simulate

    return simulate(scan, dose, seed).loaded()


def train(
    recipe: str | Path,
    data: "Data",
    out: str | Path,
    *,
    minutes: float | None = None,
    from_scratch: bool = False,
    preset: str | None = None,
    settings: Mapping[str, Any] | None = None,
    overwrite: bool = False,
) -> Model:
    """Train a model in the folder `out`, or carry on with the unfinished run there.

    Args:
        recipe: A method's name, or a TOML file that changes its recipe.
        data: One or more folders or CSV files of scans.
        minutes: A time budget for the whole run, in place of the recipe's length.
        from_scratch: Start from fresh weights, where the recipe would fine-tune a shipped model.
        preset: A named group of settings, such as "small".
        settings: Recipe keys to change, such as `{"rate": 1e-4, "data.patch": 64}`.
    """
    started = time.monotonic()
    from tomolens.datasets.cohort import data_paths
    from tomolens.io.output import require_apart
    from tomolens.training.kits import kit_for
    from tomolens.training.recipe import load_recipe, shorthands

    require_extra("train", "torch", "lightning_fabric")
    chosen = load_recipe(recipe, {**shorthands(minutes, preset, from_scratch), **(settings or {})})
    require_apart(expanded(out), data_paths(data))
    cohort = kit_for(chosen.task).open(data)
    from tomolens.training.train import train

    train(chosen, cohort, expanded(out), overwrite, started)
    return load_model(expanded(out))
