"""What the image formats have in common."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import IO, Any, cast

import numpy as np
from numpy.typing import DTypeLike

from tomolens.core.arrays import Array
from tomolens.core.geometry import Geometry


@dataclass(frozen=True)
class Image:
    """An image file's header, and the way to its values.

    Attributes:
        load: Gives the stored values, (slice, row, column), after a leading axis if there are `layers`.
        layers: The length of a fourth axis: phases, colours or overlapping segments. 0 if there is none.
        fields: The header's free-form fields.
    """

    geometry: Geometry
    load: Callable[[], Array]
    slope: float = 1.0
    intercept: float = 0.0
    layers: int = 0
    fields: Mapping[str, str] = field(default_factory=dict)
    notes: tuple[str, ...] = ()


def read_array(file: IO[bytes], dtype: DTypeLike, shape: tuple[int, ...]) -> Array:
    """The next bytes of `file` as an array, with no second copy in memory."""
    values = np.empty(shape, dtype)
    view, done = values.reshape(-1).view(np.uint8).data, 0
    while done < len(view):
        count = cast(Any, file).readinto(view[done : done + 2**22])
        if not count:
            raise EOFError("it ends before its last voxel")
        done += count
    file.read(1)  # gzip and zip check their checksums only at the end
    return values
