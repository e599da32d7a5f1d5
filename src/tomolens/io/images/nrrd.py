"""NRRD, attached or detached, including 3D Slicer's layered segmentations."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from tomolens.core.arrays import Array
from tomolens.core.errors import TomolensError
from tomolens.core.geometry import Geometry
from tomolens.io.entries import Entry
from tomolens.io.images.image import NO_SPACING, Compression, Image, affine_from_steps, grid
from tomolens.io.images.provenance import Provenance

_SIGNS_TO_LPS = {
    **dict.fromkeys(("left-posterior-superior", "lps"), (1, 1, 1)),
    **dict.fromkeys(("right-anterior-superior", "ras"), (-1, -1, 1)),
    **dict.fromkeys(("left-anterior-superior", "las"), (1, -1, 1)),
}
_TEXT = ("ascii", "text", "txt")
_COMPRESSIONS: dict[str, Compression] = {
    **dict.fromkeys(("raw", *_TEXT)),
    "gzip": "gzip",
    "gz": "gzip",
    "bzip2": "bzip2",
    "bz2": "bzip2",
}
_MM_PER_UNIT = {"m": 1000.0, "cm": 10.0, "um": 0.001}
_TYPE_NAMES = {"float32": "float"}


def open_nrrd(entry: Entry) -> Image:
    import nrrd
    from nrrd.reader import _determine_datatype

    lines: list[str] = []
    with entry.open() as file:
        while (line := file.readline(2**20)).strip() and len(lines) < 10**5:
            lines.append(line.decode("utf-8", "replace"))
        start = file.tell()
    if not lines or not lines[0].startswith("NRRD"):
        raise TomolensError("It is not a NRRD file.")
    header: dict[str, Any] = dict(nrrd.read_header(iter(lines)))
    encoding = header["encoding"].lower()
    if encoding not in _COMPRESSIONS or header.get("line skip") or header.get("lineskip"):
        raise TomolensError("Its encoding or line skip is not read. Save it with raw or gzip encoding.")
    data, skip = entry, header.get("byte skip", header.get("byteskip", 0))
    if name := header.get("data file", header.get("datafile")):
        data, start = entry.sibling(name), 0
    sizes = [int(size) for size in header["sizes"]]
    steps, is_placed = _steps(header), "space directions" in header
    spatial = np.flatnonzero(np.isfinite(steps).all(axis=1))[:3]  # ITK gives time a direction too
    if len(spatial) not in (2, 3) or len(sizes) > len(spatial) + 1 or np.ptp(spatial) >= len(spatial):
        raise TomolensError("It is not a 2D or 3D image.")
    affine = affine_from_steps(steps[spatial, :3], np.nan_to_num(header.get("space origin", np.zeros(3)))[:3])
    affine[:3] *= np.array(_SIGNS_TO_LPS.get(header.get("space", "").lower(), (1, 1, 1)))[:, None]
    affine[:3] *= _MM_PER_UNIT.get(header.get("space units", ["mm"])[0], 1.0)
    layers = int(np.prod(np.delete(sizes, spatial)))
    return Image(
        grid((*(sizes[axis] for axis in spatial), 1)[:3], affine, layers),
        data,
        _determine_datatype(header),
        start=-1 if skip < 0 else start,
        compression=_COMPRESSIONS[encoding],
        is_text=encoding in _TEXT,
        skip=max(skip, 0),
        layers=layers,
        interleaved=bool(spatial[0]),
        fields={key: value for key, value in header.items() if isinstance(value, str)},
        notes=() if is_placed or "spacings" in header else (NO_SPACING,),
        unoriented=not (is_placed and header.get("space", "").lower() in _SIGNS_TO_LPS),
        provenance=Provenance.from_line(lines[1]),
    )


def _steps(header: Mapping[str, Any]) -> Array:
    """One row an axis, NaN for an axis that is not space."""
    if "space directions" in header:
        return np.array(header["space directions"], float)
    spacings = np.asarray(header.get("spacings", np.ones(len(header["sizes"]))), float)
    steps = np.diag(spacings)[:, np.isfinite(spacings)]
    steps[np.isnan(spacings)] = np.nan
    return steps


def nrrd_header(geometry: Geometry, dtype: np.dtype[Any], provenance: Provenance) -> bytes:
    k, j, i, origin = ("({!r},{!r},{!r})".format(*column) for column in geometry.affine[:3].T.tolist())
    lines = [
        "NRRD0004",
        f"# {provenance.line}",
        f"type: {_TYPE_NAMES.get(dtype.name, dtype.name)}",
        "dimension: 3",
        "space: left-posterior-superior",
        "sizes: {2} {1} {0}".format(*geometry.shape),
        f"space directions: {i} {j} {k}",
        "kinds: domain domain domain",
        "endian: little",
        "encoding: gzip",
        f"space origin: {origin}",
    ]
    return "\n".join([*lines, "", ""]).encode("ascii")
