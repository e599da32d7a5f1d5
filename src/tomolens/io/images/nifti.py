"""NIfTI-1 and -2. The only place where coordinates are RAS."""

import gzip
from collections.abc import Iterator
from contextlib import contextmanager
from typing import IO, Any

import numpy as np

from tomolens.core.arrays import Array
from tomolens.core.errors import TomolensError
from tomolens.core.geometry import Geometry
from tomolens.io import limits
from tomolens.io.entries import Entry
from tomolens.io.images.image import Image, read_array

_FLIP = np.diag([-1.0, -1.0, 1.0, 1.0])
_REVERSED_AXES = [2, 1, 0, 3]
_MM_PER_UNIT = {1: 1000.0, 3: 0.001}


@contextmanager
def _opened(entry: Entry) -> Iterator[IO[bytes]]:
    with entry.open() as file:
        is_gzip = file.read(2) == b"\x1f\x8b"
        file.seek(0)
        yield gzip.GzipFile(fileobj=file) if is_gzip else file  # type: ignore[misc]


def open_nifti(entry: Entry) -> Image:
    header = _header(entry)
    size = (*map(int, header.get_data_shape()), 1, 1)
    shape, layers = size[2::-1], int(np.prod(size[3:]))
    limits.check_array(shape, layers)
    dtype = header.get_data_dtype()
    if dtype.kind not in "iuf":
        raise TomolensError("It holds colours or complex numbers, not HU.")
    affine, notes = _affine(header)
    slope, intercept = header.get_slope_inter()

    def load() -> Array:
        with _opened(entry) as file:
            file.seek(max(header.get_data_offset(), header.single_vox_offset))
            return read_array(file, dtype, (layers, *shape) if layers > 1 else shape)

    geometry = Geometry.from_affine(shape, (_FLIP @ affine)[:, _REVERSED_AXES])
    return Image(geometry, load, slope or 1.0, intercept or 0.0, layers if layers > 1 else 0, notes=notes)


def _header(entry: Entry) -> Any:
    import nibabel

    with _opened(entry) as file:
        start = file.read(540)
    for kind in (nibabel.Nifti1Header, nibabel.Nifti2Header):
        if kind.may_contain_header(start):
            return kind(start[: kind.sizeof_hdr], check=False)
    raise TomolensError("It is not a NIfTI file.")


def _affine(header: Any) -> tuple[Array, tuple[str, ...]]:
    notes: tuple[str, ...] = ()
    if header["pixdim"][0] not in (-1, 1):
        header["pixdim"][0] = 1
    if header["sform_code"] > 0:
        affine = header.get_sform()
        if header["qform_code"] > 0 and np.linalg.det(affine) * header["pixdim"][0] < 0:
            notes = ("The file's sform and qform disagree about left and right. The sform is used.",)
    elif header["qform_code"] > 0:
        affine = header.get_qform()
    else:
        affine = np.diag([*(abs(float(mm)) or 1.0 for mm in header["pixdim"][1:4]), 1.0])
        notes = ("The file states no orientation, so left, right, front and back are unknown.",)
    affine[:3] *= _MM_PER_UNIT.get(int(header["xyzt_units"]) & 7, 1.0)
    return affine, notes
