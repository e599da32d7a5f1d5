"""NIfTI-1 and -2, whose coordinates are RAS."""

from itertools import product
from typing import Any

import numpy as np

from tomolens.core.arrays import Array
from tomolens.core.errors import TomolensError
from tomolens.core.geometry import LPS_TO_RAS, ROUNDING_MM, Geometry
from tomolens.io.entries import Entry
from tomolens.io.images.image import Compression, Image, affine_from_steps, decompress, grid
from tomolens.io.images.provenance import Forms, Provenance
from tomolens.io.itk_snap import straighten

_FORM_CODES = range(1, 6)
_MM_PER_UNIT = {1: 1000.0, 3: 0.001}


def open_nifti(entry: Entry) -> Image:
    with entry.open() as file:
        compression: Compression = "gzip" if file.read(2) == b"\x1f\x8b" else None
        file.seek(0)
        header = _parse(decompress(file, compression).read(540))
    sizes = (*map(int, header.get_data_shape()), 1, 1)
    layers, dtype = int(np.prod(sizes[3:])), header.get_data_dtype()
    if dtype.kind not in "iuf":
        raise TomolensError("It holds colours or complex numbers, not HU.")
    affine = _affine(header)
    if sizes[2] == 1 and not affine[:3, 2].any():
        affine = affine_from_steps(affine[:3, :2].T, affine[:3, 3])
    geometry = grid(sizes[:3], LPS_TO_RAS @ affine, layers)
    # Writers leave either as NaN or 0 to mean "not set".
    slope, intercept = np.nan_to_num([header["scl_slope"], header["scl_inter"]], posinf=0, neginf=0).tolist()
    forms, notes = _second_form(header, geometry)
    return Image(
        geometry,
        entry,
        dtype,
        compression=compression,
        skip=max(header.get_data_offset(), header.single_vox_offset),
        slope=slope or 1.0,
        intercept=intercept if slope else 0.0,
        layers=layers,
        notes=notes,
        unoriented=header["sform_code"] <= 0 and header["qform_code"] <= 0,
        provenance=Provenance.from_line(header["descrip"].item().decode("latin-1")),
        forms=forms,
    )


def nifti_header(geometry: Geometry, dtype: np.dtype[Any], provenance: Provenance) -> bytes:
    import nibabel

    header = nibabel.Nifti1Header(endianness="<")
    header.set_data_shape(geometry.shape[::-1])
    header.set_data_dtype(dtype)
    header.set_xyzt_units("mm")
    header.set_data_offset(header.single_vox_offset)
    header["descrip"] = provenance.line
    affine = LPS_TO_RAS @ geometry.affine[:, [2, 1, 0, 3]]
    header.set_sform(affine, "scanner")
    # A qform cannot shear. With none, a reader that ignores the sform's shear refuses instead of erring.
    header.set_qform(affine, "unknown" if is_sheared(geometry) else "scanner")
    if provenance.for_itk and is_sheared(geometry):
        header.set_qform(LPS_TO_RAS @ straighten(geometry).affine[:, [2, 1, 0, 3]], "scanner")
    if forms := provenance.forms:
        header["sform_code"] = forms.sform_code
        header.set_qform(LPS_TO_RAS @ forms.to_qform @ LPS_TO_RAS @ affine, forms.qform_code)
    # Programs differ on a file with neither form, so it stays one, to lie on its source in each of them.
    if provenance.unoriented and np.allclose(affine, _assume_affine(header)):
        header["sform_code"] = header["qform_code"] = 0
    return header.binaryblock + bytes(4)


def is_sheared(geometry: Geometry) -> bool:
    """Whether squaring the axes would move a voxel out of its own place."""
    return shear_mm(geometry) > _negligible_mm(geometry)


def shear_mm(geometry: Geometry) -> float:
    """How far squaring the axes would move the farthest voxel."""
    steps = geometry.affine[:3, :3]
    lengths = np.linalg.norm(steps, axis=0)
    cosines = (steps / lengths).T @ (steps / lengths) - np.eye(3)
    return float(np.abs(cosines * lengths * (np.array(geometry.shape) - 1)).max())


def mm_per_unit(header: Any) -> float:
    return _MM_PER_UNIT.get(int(header["xyzt_units"]) & 7, 1.0)


def _negligible_mm(geometry: Geometry) -> float:
    return max(2 * ROUNDING_MM, min(geometry.spacing_mm))


def _parse(start: bytes) -> Any:
    import nibabel

    for kind in (nibabel.Nifti1Header, nibabel.Nifti2Header):
        if kind.may_contain_header(start):
            return kind(start[: kind.sizeof_hdr], check=False)
    raise TomolensError("It is not a NIfTI file.")


def _assume_affine(header: Any) -> Array:
    """For a file with neither form: ITK's guess, so that masks from ITK-SNAP and 3D Slicer fit."""
    return LPS_TO_RAS @ np.diag([*header["pixdim"][1:4], 1.0])


def _affine(header: Any) -> Array:
    if header["pixdim"][0] not in (-1, 1):
        header["pixdim"][0] = 1
    header["pixdim"][1:4] = [abs(float(mm)) or 1.0 for mm in header["pixdim"][1:4]]
    if header["sform_code"] > 0:
        affine = header.get_sform()
    else:
        affine = header.get_qform() if header["qform_code"] > 0 else _assume_affine(header)
    affine[:3] *= mm_per_unit(header)
    return affine


def _second_form(header: Any, geometry: Geometry) -> tuple[Forms | None, tuple[str, ...]]:
    """A qform that puts the voxels elsewhere than the sform does, and the note on it."""
    quaternion = [float(header[f"quatern_{part}"]) for part in "bcd"]
    codes = int(header["sform_code"]), int(header["qform_code"])
    if not (all(code in _FORM_CODES for code in codes) and np.linalg.norm(quaternion) < 1 + 1e-7):
        return None, ()
    qform = LPS_TO_RAS @ header.get_qform()[:, [2, 1, 0, 3]]
    qform[:3] *= mm_per_unit(header)
    to_qform = qform @ np.linalg.inv(geometry.affine)
    corners = np.array([(*corner, 1) for corner in product(*((0, size - 1) for size in geometry.shape))])
    apart_mm = np.linalg.norm(corners @ (qform - geometry.affine).T, axis=1).max()
    if np.linalg.det(to_qform) < 0:
        problem = "disagree about left and right"
    elif apart_mm > _negligible_mm(geometry) and not is_sheared(geometry):  # which no qform could follow
        problem = f"place it up to {apart_mm:.3g} mm apart"
    else:
        return None, ()
    note = (
        f"The file's sform and qform {problem}. The sform is used. Programs built on ITK may use the qform, "
        "so a NIfTI result keeps both."
    )
    return Forms(*codes, to_qform), (note,)
