"""The checksum inside an image file that stands alone, with no folder's manifest to hold it.

A program that saves the file again drops the seal or breaks it, though it may keep the header's text.
"""

import gzip
import hashlib
import os
import re
import shutil
import struct
from contextlib import suppress
from pathlib import Path
from typing import IO

from tomolens.io.entries import READ_ERRORS
from tomolens.io.names import SIGNATURE, image_suffix

_MARK, _DIGITS = b"Tomolens#", 16
_BLANK = _MARK + b"0" * _DIGITS
_SEAL = re.compile(_MARK + b"([0-9a-f]{%d})" % _DIGITS)
_HEAD_BYTES, _CHUNK_BYTES = 1024, 2**20
# RFC 1952: where a gzip file has its flags and its extra field, and the flag for that field.
_GZIP_FLAGS, _GZIP_EXTRA, _HAS_EXTRA = 3, 10, 4
# Where the 28 bytes of NIfTI's unused data_type and db_name begin.
_NIFTI_UNUSED = 4
# How 0.1.0 and 0.2.0 ended a compressed file, before gzip's own trailer: an empty block, then a last one.
_EARLY_ENDING, _GZIP_TRAILER_BYTES = b"\0\0\xff\xff\x03\0", 8


def seal(path: Path) -> None:
    """Put a checksum of a newly written image file into its header, where every reader passes over it."""
    sealed = path.with_name("sealed")
    with path.open("rb") as source, sealed.open("w+b") as file:
        head = _with_blank_seal(source.read(_HEAD_BYTES), image_suffix(path))
        file.write(head)
        shutil.copyfileobj(source, file, _CHUNK_BYTES)
        file.seek(len(head))
        digits = _digits(head, file)
        file.seek(head.index(_BLANK) + len(_MARK))
        file.write(digits)
    sealed.replace(path)


def is_as_written(path: Path) -> bool:
    """Whether Tomolens wrote this image file, and nobody has changed it since."""
    with path.open("rb") as file:
        head = file.read(_HEAD_BYTES)
        if found := _SEAL.search(head):
            return found[1] == _digits(head.replace(found[0], _BLANK, 1), file)
    return _is_from_early_release(path)


def _with_blank_seal(head: bytes, suffix: str | None) -> bytes:
    if suffix == ".nii":
        return head[:_NIFTI_UNUSED] + _BLANK + head[_NIFTI_UNUSED + len(_BLANK) :]
    if suffix == ".nii.gz":
        start = bytearray(head[:_GZIP_EXTRA])
        start[_GZIP_FLAGS] |= _HAS_EXTRA
        subfield = b"TL" + struct.pack("<H", len(_BLANK)) + _BLANK
        return bytes(start) + struct.pack("<H", len(subfield)) + subfield + head[_GZIP_EXTRA:]
    line = b"# %s" if suffix == ".nrrd" else b"Checksum = %s"
    # After the line with our signature, which readers look for in its usual place.
    end = head.index(b"\n", max(head.find(SIGNATURE.encode()), 0)) + 1
    return head[:end] + line % _BLANK + b"\n" + head[end:]


def _digits(head: bytes, rest: IO[bytes]) -> bytes:
    digest = hashlib.sha256(head)
    while chunk := rest.read(_CHUNK_BYTES):
        digest.update(chunk)
    return digest.hexdigest()[:_DIGITS].encode()


def _is_from_early_release(path: Path) -> bool:
    """Those had no seal. Another program would compress in its own way; a raw file cannot be told."""
    with suppress(*READ_ERRORS):
        with path.open("rb") as file:
            file.seek(-len(_EARLY_ENDING) - _GZIP_TRAILER_BYTES, os.SEEK_END)
            ending = file.read(len(_EARLY_ENDING))
        with (gzip.open if image_suffix(path) == ".nii.gz" else open)(path, "rb") as header:
            return ending == _EARLY_ENDING and SIGNATURE.encode() in header.read(_HEAD_BYTES)
    return False
