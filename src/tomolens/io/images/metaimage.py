"""MetaImage, whole (.mha) or with a separate data file (.mhd)."""

import re
from typing import Any

import numpy as np

from tomolens.core.arrays import Array
from tomolens.core.errors import TomolensError
from tomolens.core.geometry import Geometry
from tomolens.io.entries import Entry
from tomolens.io.images.image import NO_SPACING, Image, affine_from_steps, grid
from tomolens.io.images.provenance import Provenance

_TYPES = {
    **{"MET_CHAR": "i1", "MET_UCHAR": "u1", "MET_SHORT": "i2", "MET_USHORT": "u2"},
    **{"MET_INT": "i4", "MET_UINT": "u4", "MET_LONG": "i4", "MET_ULONG": "u4"},
    **{"MET_LONG_LONG": "i8", "MET_ULONG_LONG": "u8", "MET_FLOAT": "f4", "MET_DOUBLE": "f8"},
}
# Such as "LIST 2D", or "slice%03d.raw 1 40 1".
_SEVERAL_FILES = re.compile(r"LIST(\s+\dD?)?|.*%\d*[di].*(\s+\d+)+", re.IGNORECASE)


def open_metaimage(entry: Entry) -> Image:
    fields: dict[str, str] = {}
    with entry.open() as file:
        for _ in range(10_000):
            key, _equals, value = file.readline(2**16).decode("utf-8-sig", "replace").partition("=")
            fields[key.strip()] = value.strip()
            if "ElementDataFile" in fields:
                break
        start = file.tell()
    if not {"DimSize", "ElementDataFile", "ElementType"} <= fields.keys():
        raise TomolensError("It is not a MetaImage file.")

    def values(*keys: str, default: Array) -> Array:
        return next((np.array(fields[key].split(), float) for key in keys if key in fields), default)

    def is_set(*keys: str) -> bool:
        return any(fields.get(key, "")[:1] in ("T", "t", "1") for key in keys)

    sizes = tuple(map(int, fields["DimSize"].split()))
    count, name = len(sizes), fields["ElementDataFile"]
    if count < 2 or fields["ElementType"] not in _TYPES:
        raise TomolensError("It is not a 2D or 3D image of numbers.")
    if _SEVERAL_FILES.fullmatch(name):
        raise TomolensError("Its values are spread over several files. Save it as one .mha file.")
    data, start = (entry, start) if name.upper() == "LOCAL" else (entry.sibling(name), 0)
    axes = values("TransformMatrix", "Orientation", "Rotation", default=np.eye(count)).reshape(count, count)
    spacing = values("ElementSpacing", "ElementSize", default=np.ones(count))
    origin = values("Offset", "Position", "Origin", default=np.zeros(count))
    channels = int(fields.get("ElementNumberOfChannels", 1))
    layers = channels * int(np.prod(sizes[3:]))
    order = ">" if is_set("BinaryDataByteOrderMSB", "ElementByteOrderMSB") else "<"
    has_spacing = "ElementSpacing" in fields or "ElementSize" in fields
    return Image(
        grid((*sizes, 1)[:3], affine_from_steps((axes * spacing[:, None])[:3, :3], origin[:3]), layers),
        data,
        np.dtype(order + _TYPES[fields["ElementType"]]),
        start=int(fields.get("HeaderSize", 0)) or start,
        compression="zlib" if is_set("CompressedData") else None,
        is_text="BinaryData" in fields and not is_set("BinaryData"),
        layers=layers,
        interleaved=channels > 1,
        notes=() if has_spacing else (NO_SPACING,),
        provenance=Provenance.from_line(fields.get("Comment", "")),
    )


def metaimage_header(geometry: Geometry, dtype: np.dtype[Any], provenance: Provenance) -> bytes:
    steps = geometry.affine[:3, 2::-1].T
    spacing = np.linalg.norm(steps, axis=1)

    def numbers(values: Any) -> str:
        return " ".join(map(repr, np.ravel(values).tolist()))

    fields = {
        "Comment": provenance.line,
        "ObjectType": "Image",
        "NDims": 3,
        "BinaryData": True,
        "BinaryDataByteOrderMSB": False,
        "CompressedData": False,
        "TransformMatrix": numbers(steps / spacing[:, None]),
        "Offset": numbers(geometry.positions_mm[0]),
        "ElementSpacing": numbers(spacing),
        "DimSize": numbers(geometry.shape[::-1]),
        "ElementType": next(name for name, code in _TYPES.items() if code == dtype.str[1:]),
        "ElementDataFile": "LOCAL",
    }
    return "".join(f"{key} = {value}\n" for key, value in fields.items()).encode("ascii")
