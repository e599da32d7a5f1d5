"""A CT volume: values in HU, their geometry, and where they came from."""

import zlib
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING, Any, NamedTuple, Self

import numpy as np
from numpy.typing import ArrayLike, DTypeLike

from tomolens.core.arrays import Array, Hu
from tomolens.core.errors import TomolensError
from tomolens.core.geometry import Geometry
from tomolens.core.parallel import ordered_map, track

if TYPE_CHECKING:
    import nibabel


@dataclass(frozen=True)
class Derivation:
    """One processing step, as a derived series records it.

    Attributes:
        label: A word or two for the series description, such as "denoised".
        description: A sentence with the model's name and the settings.
    """

    label: str
    description: str


_EDITED_IN_PLACE = Derivation("edited", "Values edited by the user.")


class Facts(NamedTuple):
    """What is known of a scan that neither its grid nor its values show.

    Attributes:
        processing: The labels of the steps that Tomolens had applied to the file that was read.
        acquired_mm: How thick or far apart the scanner's slices were, where the grid no longer says.
        unoriented: Whether the file stated no orientation, so that the geometry's is assumed.
        placeholder_grid: Whether the file's affine was the identity, as when a script leaves it unset.
        is_head, is_child: Whether the header says so.
    """

    processing: str = ""
    acquired_mm: float = 0.0
    unoriented: bool = False
    placeholder_grid: bool = False
    is_head: bool = False
    is_child: bool = False


@dataclass(frozen=True, eq=False, repr=False)
class Scan:
    """A CT volume: float32 values in HU, in (slice, row, column) order, and their place in the patient.

    Get one from `tl.read` or `Scan.from_array`. `np.asarray(scan)` gives its values, a notebook shows it as
    a picture, and it can be pickled. Inside Tomolens a scan may be computed a slice at a time, so that any
    length fits in memory.

    Attributes:
        geometry: Where each voxel lies.
        voxels: A (slice, row, column) array, or a thread-safe function from index to slice.
        source: What the reader kept for the writer, such as DICOM headers. Opaque outside `io`.
        history: The processing since it was read.
        notes: What a user should know, such as a missing slice. Never names a patient.
        declared_units: What the file says its values are, if it says that they are not HU.
        facts: What its header said that bears on whether a model suits it.

    Raises:
        TomolensError: If the values and the geometry differ in shape.

    Example:
        >>> scan = tl.Scan.from_array(np.zeros((40, 64, 64)), spacing_mm=(2.5, 0.7, 0.7))
        >>> scan.shape
        (40, 64, 64)
    """

    geometry: Geometry
    voxels: Hu | Callable[[int], Hu]
    source: object = None
    history: tuple[Derivation, ...] = ()
    notes: tuple[str, ...] = ()
    declared_units: str | None = None
    facts: Facts = field(default_factory=Facts)
    # Of the values when `hu` first gave them out, which is when they can begin to be edited.
    _checksum: int | None = field(default=None, init=False)

    def __post_init__(self) -> None:
        if callable(self.voxels):
            return
        values = np.asarray(self.voxels, np.float32)
        if values.shape != self.shape:
            raise TomolensError(f"The values have shape {values.shape}, but the geometry has {self.shape}.")
        object.__setattr__(self, "voxels", values)

    @classmethod
    def from_array(cls, hu: ArrayLike, spacing_mm: ArrayLike, origin_mm: ArrayLike = (0.0, 0.0, 0.0)) -> Self:
        """A supine axial scan from a copy of a (slice, row, column) or (row, column) array of HU.

        Slices run from feet to head, rows from front to back, and columns from right to left.
        `spacing_mm` is in the array's order, and `origin_mm` is the first voxel's LPS position.
        """
        values = _as_volume(hu)
        return cls(Geometry.axial(values.shape, spacing_mm, origin_mm), values)

    @property
    def shape(self) -> tuple[int, int, int]:
        """The numbers of slices, rows and columns."""
        return self.geometry.shape

    @property
    def hu(self) -> Hu:
        """All values, float32 (slice, row, column), padding included. A written file records any edit."""
        if callable(self.voxels):
            values = np.empty(self.shape, np.float32)
            for index, plane in enumerate(self.slices()):
                values[index] = plane
            object.__setattr__(self, "voxels", values)
        else:
            values = self.voxels
        if self._checksum is None and (self.source or self.history):
            object.__setattr__(self, "_checksum", _quick_checksum(values))
        return values

    @property
    def steps(self) -> tuple[Derivation, ...]:
        """The history, followed by an edit if `hu` has been changed in place."""
        is_edited = self._checksum is not None and self._checksum != _quick_checksum(self.hu)
        return (*self.history, _EDITED_IN_PLACE) if is_edited else self.history

    @property
    def acquired_mm(self) -> float:
        """The thickest slice or widest spacing that the scanner gave, however finely it was interpolated."""
        return max(self.facts.acquired_mm, self.geometry.coarsest_mm)

    def load(self) -> Self:
        """This scan, with all its values in memory."""
        _ = self.hu
        return self

    def slice(self, index: int) -> Hu:
        """One (row, column) slice, which the caller must not change."""
        return np.asarray(self.voxels(index), np.float32) if callable(self.voxels) else self.voxels[index]

    def slices(self) -> Iterator[Hu]:
        """The slices in order, computed on all cores."""
        if not callable(self.voxels):
            return iter(self.voxels)
        label = self.history[-1].label.capitalize() if self.history else "Read"
        return iter(track(ordered_map(self.slice, range(len(self))), label, len(self)))

    def derive(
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
            history=(*self.steps, step),
            notes=(*self.notes, *notes),
            facts=self.facts._replace(acquired_mm=self.acquired_mm) if geometry else self.facts,
        )

    def with_notes(self, notes: Iterable[str]) -> Self:
        """The same scan, with those of `notes` that it does not have yet."""
        every = tuple(dict.fromkeys((*self.notes, *notes)))
        return self if every == self.notes else replace(self, notes=every, history=self.steps)

    def with_hu(self, hu: ArrayLike, description: str = "Values replaced by the user.") -> Self:
        """Your own values on this scan's grid, to be written as a series derived from it."""
        return self.derive(_as_volume(hu), Derivation("edited", description))

    def to_nibabel(self) -> "nibabel.Nifti1Image":
        """A copy as a nibabel image, whose array is (column, row, slice) and whose affine gives RAS mm.

        Unevenly spaced slices are first put on an even grid, with a note in the log.
        """
        from tomolens.core.bridges import to_nibabel

        return to_nibabel(self)

    def to_sitk(self) -> Any:
        """A copy as a `SimpleITK.Image`, which needs SimpleITK installed.

        Unevenly spaced slices are first put on an even grid, with a note in the log.
        """
        from tomolens.core.bridges import to_sitk

        return to_sitk(self)

    def __array__(self, dtype: DTypeLike | None = None, copy: bool | None = None) -> Array:
        return np.array(self.hu, dtype) if copy else np.asarray(self.hu, dtype)

    def __len__(self) -> int:
        return self.shape[0]

    def __repr__(self) -> str:
        spacing = ", ".join(f"{mm:.3g}" for mm in self.geometry.spacing_mm)
        return f"Scan(shape={self.shape}, spacing_mm=({spacing}))"

    def _repr_png_(self) -> bytes:
        from tomolens.core.bridges import to_png

        return to_png(self)


def _as_volume(hu: ArrayLike) -> Hu:
    values = np.array(hu, dtype=np.float32, order="C")
    if values.ndim not in (2, 3):
        raise TomolensError(f"`hu` must be a (slice, row, column) array, but its shape is {values.shape}.")
    if not np.isfinite(values).all():
        raise TomolensError("The array holds NaN or infinite values.")
    return values[None] if values.ndim == 2 else values


def _quick_checksum(values: Hu) -> int:
    """From the sums of each row's and each column's bits, since hashing every byte would slow reading."""
    bits = values.view(np.uint32)
    return zlib.crc32(b"".join(bits.sum(axis, np.uint32).tobytes() for axis in (1, 2)))
