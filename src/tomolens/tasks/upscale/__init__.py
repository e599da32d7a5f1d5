"""Smaller pixels and thinner slices."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Annotated, Any

from annotated_types import Interval

from tomolens.tasks.base import ImageJob, Option

if TYPE_CHECKING:
    from tomolens.core.scan import Scan
    from tomolens.models.loading import ModelChoice
    from tomolens.models.runtime import Model

    ModelsOption = ModelChoice | Sequence[ModelChoice]
else:
    ModelsOption = Annotated[
        tuple[str, ...],
        Option("M", "A method's name or a run's folder: one each for pixels, slices and sharpening."),
    ]


@dataclass(frozen=True)
class Upscale(ImageJob):
    """Make pixels smaller, slices thinner, or both."""

    limits = ("The added detail is an estimate. It cannot show what the scanner did not resolve.",)

    model: ModelsOption = ()
    scale: Annotated[
        int | None, Option("2|4", "Multiply the rows and columns.  [default: 2, without --slice-mm]")
    ] = None
    slice_mm: Annotated[float | None, Interval(gt=0, lt=math.inf), Option("MM", "Make slices this thin.")] = (
        None
    )

    sharpen: Annotated[bool, Option("", "First undo part of the scanner's blur, as `sharpen` does.")] = False

    def settings(self) -> dict[str, Any]:
        # Named only where it is set, since the name of a batch's results is made from the settings.
        return super().settings() | {"sharpen": self.sharpen or None}

    @property
    def slicewise(self) -> bool:
        return self.slice_mm is None

    def models(self) -> "list[Model]":
        from tomolens.tasks.upscale.inference import upscalers

        return list(upscalers(self.scale, self.slice_mm, self.model, self.sharpen).values())

    def __call__(self, scan: "Scan") -> "Scan":
        from tomolens.tasks.upscale.inference import upscale

        return upscale(scan, self.scale, self.slice_mm, self.model, self.sharpen)
