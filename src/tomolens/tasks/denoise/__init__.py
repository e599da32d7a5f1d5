"""Denoising."""

from dataclasses import dataclass
from typing import TYPE_CHECKING, Annotated

from annotated_types import Interval

from tomolens.tasks.base import ImageJob, ModelOption, Option

if TYPE_CHECKING:
    from tomolens.core.scan import Scan
    from tomolens.models.runtime import Model


@dataclass(frozen=True)
class Denoise(ImageJob):
    """Remove noise from a scan."""

    limits = ("Denoising changes the texture of the noise, and softens faint edges.",)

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
        from tomolens.models.loading import load_model

        return [load_model(self.model, "denoise")]

    def __call__(self, scan: "Scan") -> "Scan":
        from tomolens.tasks.denoise.inference import denoise

        return denoise(scan, self.model, self.strength)
