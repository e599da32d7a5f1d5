"""What the image formats have in common: a header, then one array."""

import bz2
import gzip
import io
import zlib
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import IO, Any, Literal

import numpy as np

from tomolens.core.arrays import Array
from tomolens.core.errors import TomolensError
from tomolens.core.geometry import Geometry
from tomolens.io import limits
from tomolens.io.entries import Entry, refuse_unreadable
from tomolens.io.images.provenance import Forms, Provenance

Compression = Literal["gzip", "bzip2", "zlib"] | None
NO_SPACING = "The file states no spacing; 1 mm is assumed."
_CHUNK_BYTES = 2**22


@dataclass(frozen=True)
class Image:
    """An image file's header.

    Attributes:
        data: The file that holds the values.
        start: Where they, or the compressed stream, start in it; -1 for as late as they can.
        is_text: Whether they are written out as decimal numbers.
        skip: Bytes to pass over after that, once decompressed.
        layers: The length of a fourth axis, of phases, colours or overlapping segments.
        interleaved: Whether that axis varies fastest, not slowest.
        fields: The header's free-form fields.
        provenance: None unless Tomolens wrote it.
        unoriented: Whether it states no orientation.
    """

    geometry: Geometry
    data: Entry
    dtype: np.dtype[Any]
    start: int = 0
    compression: Compression = None
    is_text: bool = False
    skip: int = 0
    slope: float = 1.0
    intercept: float = 0.0
    layers: int = 1
    interleaved: bool = False
    fields: Mapping[str, str] = field(default_factory=dict)
    notes: tuple[str, ...] = ()
    unoriented: bool = False
    provenance: Provenance | None = None
    forms: Forms | None = None

    @property
    def size_bytes(self) -> int:
        return int(np.prod(self.geometry.shape)) * self.layers * self.dtype.itemsize

    def load(self) -> Array:
        """The stored values, (layer, slice, row, column), with no second copy in memory."""
        with refuse_unreadable(self.data), self._open() as file:
            values = self._read(file, self.size_bytes)
            while file.read(_CHUNK_BYTES):  # checksums are checked only at a stream's end
                pass
            if values.dtype.kind == "f" and not np.isfinite([values.min(), values.max()]).all():
                raise TomolensError("It holds NaN or infinite values.")
        if self.interleaved:
            return np.moveaxis(values.reshape(*self.geometry.shape, self.layers), -1, 0)
        return values.reshape(self.layers, *self.geometry.shape)

    def first_values(self) -> Array:
        """A slice's worth of values from the start, flat."""
        with refuse_unreadable(self.data), self._open() as file:
            return self._read(file, self.size_bytes // self.geometry.shape[0])

    def plane(self, index: int) -> Array | None:
        """One stored (row, column) slice; None unless it can be had, and checked, without the others."""
        if (
            self.compression
            or self.is_text
            or self.interleaved
            or self.dtype.kind == "f"
            or self.data.archive
        ):
            return None
        size_bytes = self.size_bytes // self.layers // self.geometry.shape[0]
        with refuse_unreadable(self.data), self._open() as file:
            file.seek(index * size_bytes, io.SEEK_CUR)
            return self._read(file, size_bytes).reshape(self.geometry.size)

    @contextmanager
    def _open(self) -> Iterator[IO[bytes]]:
        with self.data.open() as file:
            start = self.data.size - self.size_bytes if self.start < 0 else self.start
            # From Python 3.12, a seek turns off the checksum of a zip's member.
            (file.read if self.data.archive else file.seek)(start)
            stream = decompress(file, self.compression)
            stream.read(self.skip)
            if self.is_text:
                stream = io.BytesIO(np.fromstring(stream.read(), sep=" ").astype(self.dtype).tobytes())
            yield stream

    def _read(self, file: Any, size_bytes: int) -> Array:
        values, done = np.empty(size_bytes, np.uint8), 0
        while done < size_bytes:
            count = file.readinto(values[done : done + _CHUNK_BYTES].data)
            if not count:
                raise EOFError("it ends before its last voxel")
            done += count
        return values.view(self.dtype)


def grid(sizes: tuple[int, ...], affine: Array, layers: int) -> Geometry:
    """The geometry of a file with (i, j, k) `sizes` and an (i, j, k, 1) to LPS `affine`, within limits."""
    if min(sizes) < 1 or layers < 1:
        raise TomolensError("It has no voxels.")
    limits.check_array(sizes, layers)
    if not np.isfinite(affine).all() or abs(np.linalg.det(affine[:3, :3])) < 1e-12:
        raise TomolensError("Its voxel spacing or orientation is zero or not a number.")
    return Geometry.from_affine(sizes[::-1], affine[:, [2, 1, 0, 3]], space="LPS")


def affine_from_steps(steps: Array, origin: Array) -> Array:
    """The (i, j, k, 1) affine from one step a row. A plane, with two, gets a slice axis 1 mm long."""
    affine = np.eye(4)
    affine[: steps.shape[1], : len(steps)] = steps.T
    affine[: len(origin), 3] = origin
    if len(steps) == 2:
        normal = np.cross(affine[:3, 0], affine[:3, 1])
        affine[:3, 2] = normal / (np.linalg.norm(normal) or 1.0)
    return affine


def decompress(file: IO[bytes], compression: Compression) -> Any:
    if compression == "gzip":
        return gzip.GzipFile(fileobj=file, mode="rb")
    if compression == "bzip2":
        return bz2.BZ2File(file)
    return _ZlibFile(file) if compression else file


class _ZlibFile(io.RawIOBase):
    """A zlib stream as a file, which the standard library offers only for gzip."""

    def __init__(self, file: IO[bytes]) -> None:
        self._file = file
        self._inflater = zlib.decompressobj(32 + zlib.MAX_WBITS)

    def readinto(self, buffer: Any) -> int:
        data = b""
        while len(buffer) and not data and not self._inflater.eof:
            packed = self._inflater.unconsumed_tail or self._file.read(2**18)
            data = self._inflater.decompress(packed, len(buffer))
            if not packed and not data:
                raise EOFError("the compressed data stops short")
        buffer[: len(data)] = data
        return len(data)
