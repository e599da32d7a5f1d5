"""A CT volume: values in HU, their geometry, and where they came from."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from typing import Self

import numpy as np
from numpy.typing import ArrayLike

from tomolens.core.arrays import Hu
from tomolens.core.errors import TomolensError
from tomolens.core.geometry import Geometry
from tomolens.core.parallel import ordered_map, track


@dataclass(frozen=True)
class Derivation:
    """One processing step, as a derived series records it.

    Attributes:
        label: A word or two for the series description, such as "denoised".
        description: A sentence with the model's name and the settings.
    """

    label: str
    description: str


@dataclass(frozen=True, eq=False, repr=False)
class Scan:
    """A CT volume, in memory or computed a slice at a time so that any length fits in memory.

    Attributes:
        geometry: Where each voxel lies.
        voxels: A float32 (slice, row, column) array, or a thread-safe function from index to slice.
        source: What the reader kept for the writer, such as DICOM headers. Opaque outside `io`.
        history: The processing so far.
        notes: What a user should know, such as a missing slice. Never names a patient.
        declared_units: What the file says its values are, if it says that they are not HU.
    """

    geometry: Geometry
    voxels: Hu | Callable[[int], Hu]
    source: object = None
    history: tuple[Derivation, ...] = ()
    notes: tuple[str, ...] = ()
    declared_units: str | None = None

    def __post_init__(self) -> None:
        if not callable(self.voxels) and self.voxels.shape != self.geometry.shape:
            raise TomolensError(
                f"The values have shape {self.voxels.shape}, but the geometry has {self.geometry.shape}."
            )

    @classmethod
    def from_array(cls, hu: ArrayLike, spacing_mm: ArrayLike, origin_mm: ArrayLike = (0.0, 0.0, 0.0)) -> Self:
        """A supine axial scan from a (slice, row, column) or (row, column) array of HU."""
        values = _as_volume(hu)
        return cls(Geometry.axial(values.shape, spacing_mm, origin_mm), values)

    @property
    def hu(self) -> Hu:
        """All values, float32 (slice, row, column), padding included. Computed once."""
        if not callable(self.voxels):
            return self.voxels
        values = np.empty(self.geometry.shape, np.float32)
        for index, plane in enumerate(self.slices()):
            values[index] = plane
        object.__setattr__(self, "voxels", values)
        return values

    def loaded(self) -> Self:
        """This scan, with all its values in memory."""
        _ = self.hu
        return self

    def slice(self, index: int) -> Hu:
        """One (row, column) slice, which the caller must not change."""
        return self.voxels(index) if callable(self.voxels) else self.voxels[index]

    def slices(self) -> Iterator[Hu]:
        """The slices in order, computed on all cores."""
        if not callable(self.voxels):
            return iter(self.voxels)
        label = self.history[-1].label.capitalize() if self.history else "Read"
        return iter(track(ordered_map(self.voxels, range(len(self))), label, len(self)))

    def derived(
        self,
        voxels: Hu | Callable[[int], Hu],
        step: Derivation,
        geometry: Geometry | None = None,
        notes: tuple[str, ...] = (),
    ) -> Self:
        """The result of a processing step, still tied to this scan's source."""
        return replace(
            self,
            geometry=geometry or self.geometry,
            voxels=voxels,
            history=(*self.history, step),
            notes=(*self.notes, *notes),
        )

    def with_hu(self, hu: ArrayLike, description: str = "Values replaced by the user.") -> Self:
        """Your own values on this scan's grid, to be written as a series derived from it."""
        return self.derived(_as_volume(hu), Derivation("edited", description))

    def __len__(self) -> int:
        return self.geometry.shape[0]

    def __repr__(self) -> str:
        spacing = ", ".join(f"{mm:.3g}" for mm in self.geometry.spacing_mm)
        return f"Scan(shape={self.geometry.shape}, spacing_mm=({spacing}))"


def _as_volume(hu: ArrayLike) -> Hu:
    values = np.array(hu, dtype=np.float32, order="C")
    if values.ndim not in (2, 3):
        raise TomolensError(f"Expected a (slice, row, column) array, but its shape is {values.shape}.")
    if not np.isfinite(values).all():
        raise TomolensError("The array holds NaN or infinite values.")
    return values[None] if values.ndim == 2 else values
