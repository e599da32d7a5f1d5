"""Denoising."""

from dataclasses import dataclass
from typing import TYPE_CHECKING, Annotated, Any

from annotated_types import Interval

from tomolens.core.errors import TomolensError
from tomolens.tasks.base import ImageJob, ModelOption, Option

if TYPE_CHECKING:
    from tomolens.core.scan import Scan
    from tomolens.models.runtime import Model

DEFAULT_LIKE_DOSE = 4.0
_MOST_LIKE_DOSE = 16


@dataclass(frozen=True)
class Denoise(ImageJob):
    """Remove noise from a scan."""

    limits = (
        "Denoising softens faint edges, and small faint lesions lose some of their contrast.",
        "It changes measures that count pixels past a threshold, such as an emphysema index.",
    )

    model: ModelOption = None
    strength: Annotated[
        float | None,
        Interval(ge=0, le=1),
        Option("0..1", "In place of --like-dose: the share of the model's change to make. 1 is smoothest."),
    ] = None
    like_dose: Annotated[
        float | None,
        Interval(ge=1, le=_MOST_LIKE_DOSE),
        Option("N", f"Leave the noise of a scan with N times the dose.  [default: {DEFAULT_LIKE_DOSE:g}]"),
    ] = None

    def __post_init__(self) -> None:
        if self.strength is not None and self.like_dose is not None:
            raise TomolensError("Give `like_dose` or `strength`, not both.")
        if self.strength is not None and not 0 <= self.strength <= 1:
            raise TomolensError(f"`strength` must lie between 0 and 1, not {self.strength:g}.")
        if self.like_dose is not None and not 1 <= self.like_dose <= _MOST_LIKE_DOSE:
            raise TomolensError(
                f"`like_dose` must lie between 1 and {_MOST_LIKE_DOSE}, not {self.like_dose:g}."
            )

    def settings(self) -> dict[str, Any]:
        if self.strength is not None:
            return {"strength": self.strength}
        return {"like_dose": self.like_dose or DEFAULT_LIKE_DOSE}

    @property
    def slicewise(self) -> bool:
        return True

    def models(self) -> "list[Model]":
        from tomolens.models.loading import load_model

        return [load_model(self.model, "denoise")]

    def __call__(self, scan: "Scan") -> "Scan":
        from tomolens.tasks.denoise.inference import denoise

        return denoise(scan, self.model, self.strength, self.like_dose)
