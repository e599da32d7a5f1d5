"""NIfTI-1 and -2, whose coordinates are RAS."""

from typing import Any

import numpy as np

from tomolens.core.arrays import Array
from tomolens.core.errors import TomolensError
from tomolens.core.geometry import Geometry
from tomolens.io.entries import Entry
from tomolens.io.images.image import NO_ORIENTATION, Compression, Image, completed, decompressed, grid
from tomolens.io.images.provenance import Provenance
from tomolens.io.itk_snap import squared

_FLIP = np.diag([-1.0, -1.0, 1.0, 1.0])
_MM_PER_UNIT = {1: 1000.0, 3: 0.001}


def open_nifti(entry: Entry) -> Image:
    with entry.open() as file:
        compression: Compression = "gzip" if file.read(2) == b"\x1f\x8b" else None
        file.seek(0)
        header = _parsed(decompressed(file, compression).read(540))
    sizes = (*map(int, header.get_data_shape()), 1, 1)
    layers, dtype = int(np.prod(sizes[3:])), header.get_data_dtype()
    if dtype.kind not in "iuf":
        raise TomolensError("It holds colours or complex numbers, not HU.")
    affine, notes = _affine(header)
    if sizes[2] == 1 and not affine[:3, 2].any():
        affine = completed(affine[:3, :2].T, affine[:3, 3])
    slope, intercept = header.get_slope_inter()
    return Image(
        grid(sizes[:3], _FLIP @ affine, layers),
        entry,
        dtype,
        compression=compression,
        skip=max(header.get_data_offset(), header.single_vox_offset),
        slope=slope or 1.0,
        intercept=intercept or 0.0,
        layers=layers,
        notes=notes,
        provenance=Provenance.parsed(header["descrip"].item().decode("latin-1")),
    )


def nifti_header(geometry: Geometry, dtype: np.dtype[Any], provenance: Provenance) -> bytes:
    import nibabel

    header = nibabel.Nifti1Header(endianness="<")
    header.set_data_shape(geometry.shape[::-1])
    header.set_data_dtype(dtype)
    header.set_xyzt_units("mm")
    header.set_data_offset(header.single_vox_offset)
    header["descrip"] = provenance.line
    affine = _FLIP @ geometry.affine[:, [2, 1, 0, 3]]
    header.set_sform(affine, "scanner")
    # A qform cannot shear. With none, a reader that ignores the sform's shear refuses instead of erring.
    header.set_qform(affine, "unknown" if is_sheared(geometry) else "scanner")
    if provenance.for_itk and is_sheared(geometry):
        header.set_qform(_FLIP @ squared(geometry).affine[:, [2, 1, 0, 3]], "scanner")
    # Programs differ on a file with neither form, so it stays one, to lie on its source in each of them.
    if provenance.unoriented and np.allclose(affine, _assumed(header)):
        header["sform_code"] = header["qform_code"] = 0
    return header.binaryblock + bytes(4)


def is_sheared(geometry: Geometry) -> bool:
    """Whether squaring the axes would move a voxel by more than positions are rounded."""
    steps = geometry.affine[:3, :3]
    lengths = np.linalg.norm(steps, axis=0)
    cosines = (steps / lengths).T @ (steps / lengths) - np.eye(3)
    return bool(np.abs(cosines * lengths * (np.array(geometry.shape) - 1)).max() > 0.2)


def _parsed(start: bytes) -> Any:
    import nibabel

    for kind in (nibabel.Nifti1Header, nibabel.Nifti2Header):
        if kind.may_contain_header(start):
            return kind(start[: kind.sizeof_hdr], check=False)
    raise TomolensError("It is not a NIfTI file.")


def _assumed(header: Any) -> Array:
    """For a file with neither form: ITK's guess, so that masks from ITK-SNAP and 3D Slicer fit."""
    return _FLIP @ np.diag([*header["pixdim"][1:4], 1.0])


def _affine(header: Any) -> tuple[Array, tuple[str, ...]]:
    notes: tuple[str, ...] = ()
    if header["pixdim"][0] not in (-1, 1):
        header["pixdim"][0] = 1
    header["pixdim"][1:4] = [abs(float(mm)) or 1.0 for mm in header["pixdim"][1:4]]
    if header["sform_code"] > 0:
        affine = header.get_sform()
        if header["qform_code"] > 0 and np.linalg.det(affine) * header["pixdim"][0] < 0:
            notes = ("The file's sform and qform disagree about left and right. The sform is used.",)
    elif header["qform_code"] > 0:
        affine = header.get_qform()
    else:
        affine, notes = _assumed(header), (NO_ORIENTATION,)
    affine[:3] *= _MM_PER_UNIT.get(int(header["xyzt_units"]) & 7, 1.0)
    return affine, notes
