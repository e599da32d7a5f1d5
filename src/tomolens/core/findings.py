"""What a detector returns: labelled voxels, and a record of each finding."""

from collections.abc import Mapping
from dataclasses import dataclass, field

from tomolens.core.arrays import Array
from tomolens.core.errors import TomolensError
from tomolens.core.geometry import Geometry


@dataclass(frozen=True, eq=False)
class Mask:
    """Whole-number labels, (slice, row, column), on a scan's grid. 0 is background."""

    labels: Array
    geometry: Geometry
    names: Mapping[int, str] = field(default_factory=dict)

    def __post_init__(self) -> None:
        if self.labels.shape != self.geometry.shape:
            raise TomolensError(
                f"The mask has shape {self.labels.shape}, but its geometry has {self.geometry.shape}."
            )


@dataclass(frozen=True)
class Finding:
    """One candidate lesion.

    Attributes:
        label: Its value in the mask.
        kind: What it is taken for, such as "nodule".
        position_mm: Its centre, LPS.
        diameter_mm: Its long diameter.
        score: The model's confidence, 0 to 1.
    """

    label: int
    kind: str
    position_mm: tuple[float, float, float]
    diameter_mm: float
    score: float
    volume_mm3: float
    mean_hu: float
