"""Low-dose simulation as a task. It has no model, and its physics is in `tomolens.simulate`."""

from dataclasses import dataclass
from typing import TYPE_CHECKING, Annotated

from annotated_types import Ge, Interval

from tomolens.tasks.base import ImageJob, Option

if TYPE_CHECKING:
    from tomolens.core.scan import Scan


@dataclass(frozen=True)
class Simulate(ImageJob):
    """Add the noise that a scan would have at a lower dose."""

    limits = (
        "The noise is added to the images, not to the scanner's projections, so it is an approximation.",
    )

    dose: Annotated[
        float, Interval(ge=0.01, le=1), Option("D", "A fraction of the scan's own dose, from 0.01 to 1.")
    ] = 0.25
    seed: Annotated[int, Ge(0), Option("N", "Another seed draws other noise.")] = 0

    def __call__(self, scan: "Scan") -> "Scan":
        from tomolens.simulate.dose import simulate

        return simulate(scan, self.dose, self.seed)
