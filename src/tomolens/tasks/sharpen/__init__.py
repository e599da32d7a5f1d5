"""Sharpening on the scan's own grid."""

from dataclasses import dataclass
from typing import TYPE_CHECKING, Annotated

from annotated_types import Interval

from tomolens.tasks.base import ImageJob, ModelOption, Option

if TYPE_CHECKING:
    from tomolens.core.scan import Scan
    from tomolens.models.runtime import Model


@dataclass(frozen=True)
class Sharpen(ImageJob):
    """Make edges sharper on the same grid, without adding noise."""

    limits = (
        "It sharpens edges that stand out from the noise, and leaves faint ones as they are.",
        "It cannot separate details that the scanner blurred into one.",
    )

    model: ModelOption = None
    strength: Annotated[
        float,
        Interval(ge=0, le=1),
        Option("0..1", "How much of the change to make. 0 keeps the input's values."),
    ] = 1.0

    @property
    def slicewise(self) -> bool:
        return True

    def models(self) -> "list[Model]":
        from tomolens.tasks.sharpen.inference import sharpener

        return [sharpener(self.model)]

    def __call__(self, scan: "Scan") -> "Scan":
        from tomolens.tasks.sharpen.inference import sharpen

        return sharpen(scan, self.model, self.strength)
