"""Write an image file in one pass over its slices, compressing on all cores."""

import shutil
import struct
import zlib
from collections.abc import Callable
from functools import partial
from pathlib import Path
from tempfile import TemporaryFile
from typing import IO, Any

import numpy as np

from tomolens.core.arrays import Array
from tomolens.core.geometry import Geometry
from tomolens.core.parallel import ordered_map, track
from tomolens.io.images.metaimage import metaimage_header
from tomolens.io.images.nifti import nifti_header
from tomolens.io.images.nrrd import nrrd_header
from tomolens.io.images.provenance import Provenance
from tomolens.io.names import image_suffix

_HEADERS = {".nii": nifti_header, ".nii.gz": nifti_header, ".nrrd": nrrd_header, ".mha": metaimage_header}
_GZIP_START = b"\x1f\x8b\x08\x00\x00\x00\x00\x00\x04\xff"
_LAST_BLOCK = b"\x03\x00"
_FLOAT = np.dtype("<f4")


def save_image(
    path: Path,
    geometry: Geometry,
    plane: Callable[[int], Array],
    label: str,
    whole: str,
    provenance: Provenance,
) -> None:
    """Write `plane(index)` for each slice of a regular geometry, losing nothing.

    Args:
        label: For the progress bar.
        whole: The integer type to use, unless a value turns up that only float32 holds.
    """
    suffix = image_suffix(path) or ""
    compress = suffix in (".nii.gz", ".nrrd")
    narrow = np.dtype(whole)

    def encode(index: int) -> tuple[Array, bytes]:
        values = plane(index)
        with np.errstate(invalid="ignore"):
            rounded = values.astype(narrow, order="C")
        if stream.dtype != narrow or not np.array_equal(rounded, values):
            rounded = values.astype(_FLOAT, order="C")
        return rounded, _pack(rounded, compress)

    with path.open("w+b") as file:
        stream = _Stream(
            file, suffix, partial(_HEADERS[suffix], geometry, provenance=provenance), narrow, compress
        )
        slices = geometry.shape[0]
        for values, block in track(ordered_map(encode, range(slices)), label, slices):
            if values.dtype == _FLOAT != stream.dtype:
                stream = stream.widen(path.parent)
            stream.add(values, block)
        stream.finish()


def _pack(values: Array, compress: bool) -> bytes:
    """Deflate blocks that stand alone and end on a byte, so that any number join into one stream."""
    if not compress:
        return values.tobytes()
    # Searching noise for repeats takes most of zlib's time and finds few; labels are nothing but runs.
    strategy = zlib.Z_DEFAULT_STRATEGY if values.dtype.kind == "i" else zlib.Z_RLE
    deflater = zlib.compressobj(1, wbits=-zlib.MAX_WBITS, strategy=strategy)
    return deflater.compress(values.data) + deflater.flush(zlib.Z_SYNC_FLUSH)


class _Stream:
    """A header, then slices of one type."""

    def __init__(
        self,
        file: IO[bytes],
        suffix: str,
        header_for: Callable[[np.dtype[Any]], bytes],
        dtype: np.dtype[Any],
        compress: bool,
    ) -> None:
        self.dtype = dtype
        self._file, self._suffix, self._header_for, self._compress = file, suffix, header_for, compress
        self._checksum = self._length = 0
        self._block_sizes: list[int] = []
        header = header_for(dtype)
        if suffix == ".nii.gz":
            file.write(_GZIP_START)
            values = np.frombuffer(header, np.uint8)
            self._write(values, _pack(values, compress))
        else:
            file.write(header + _GZIP_START * compress)
        self._start = file.tell()

    def add(self, values: Array, block: bytes) -> None:
        if values.dtype != self.dtype:
            values = values.astype(self.dtype)
            block = _pack(values, self._compress)
        self._write(values, block)
        self._block_sizes.append(len(block))

    def widen(self, folder: Path) -> "_Stream":
        """Start the file again as float32, with the slices so far."""
        self._file.seek(self._start)
        with TemporaryFile(dir=folder) as before:
            shutil.copyfileobj(self._file, before)
            before.seek(0)
            self._file.seek(0)
            self._file.truncate()
            wide = _Stream(self._file, self._suffix, self._header_for, _FLOAT, self._compress)
            for block in map(before.read, self._block_sizes):
                data = zlib.decompressobj(-zlib.MAX_WBITS).decompress(block) if self._compress else block
                wide.add(np.frombuffer(data, self.dtype), block)
        return wide

    def finish(self) -> None:
        if self._compress:
            self._file.write(_LAST_BLOCK + struct.pack("<II", self._checksum, self._length % 2**32))

    def _write(self, values: Array, block: bytes) -> None:
        self._file.write(block)
        if self._compress:
            self._checksum = zlib.crc32(values.data, self._checksum)
            self._length += values.nbytes
