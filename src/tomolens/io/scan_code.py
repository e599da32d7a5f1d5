"""What identifies a scan or its patient, with no name, path or file time in it."""

import hashlib
import re

import numpy as np

from tomolens.core.arrays import spread
from tomolens.core.scan import Scan
from tomolens.io.entries import Entry, refuse_unreadable
from tomolens.io.sources import files_of, frames_of

_CODE_CHARACTERS = 8
_CODED_SLICES = 3
_CHUNK_BYTES = 2**20
_PLACEHOLDER = re.compile(
    r"(anon(ymous|ymi[sz]ed)?|unknown|none|null|na|no|removed|deleted|deidentified|default|patient|test)?"
    r"(patient)?(id)?|0+|x+"
)


def scan_code(scan: Scan) -> str:
    """Eight characters by which pages, tables and reviews name a scan, from its grid and three slices.

    An evenly spaced DICOM series has the same code as its conversion to an image file.
    """
    geometry = scan.geometry
    # NIfTI keeps positions in single precision.
    grid_mm = np.array([*geometry.spacing_mm, *geometry.positions_mm[0]], np.float32)
    digest = hashlib.sha256(repr((geometry.shape, [f"{mm:z.2f}" for mm in grid_mm.tolist()])).encode())
    for index in spread(range(len(scan)), _CODED_SLICES):
        digest.update((scan.slice(index) + 0.0).astype("<f4").tobytes())  # adding 0 turns -0 into 0
    return digest.hexdigest()[:_CODE_CHARACTERS]


def content_digest(scan: Scan) -> str:
    """A SHA-256 of all the bytes that a scan was read from, headers included. Nothing is decoded.

    Renaming, copying or zipping the files keeps it. A scan with no files is hashed by its grid and values.
    """
    if files := files_of(scan):
        # Several scans may be frames of one file.
        digest = hashlib.sha256(repr([frame.index for frame in frames_of(scan)]).encode())
        for file in files:
            digest.update(_file_digest(file))
        return digest.hexdigest()
    digest = hashlib.sha256(scan.geometry.affine.tobytes() + repr(scan.geometry.shape).encode())
    for plane in scan.slices():
        digest.update(plane.tobytes())
    return digest.hexdigest()


def patient_key(scan: Scan) -> str | None:
    """A hash of the patient ID; None if there is none, or only a placeholder such as "Anonymous"."""
    patient_id = frames[0].series.patient_id if (frames := frames_of(scan)) else ""
    if _PLACEHOLDER.fullmatch(re.sub(r"[\s_./*?^-]", "", patient_id.lower())):
        return None
    return hashlib.sha256(patient_id.encode()).hexdigest()[:16]


def _file_digest(entry: Entry) -> bytes:
    digest = hashlib.sha256()
    with refuse_unreadable(entry), entry.open() as file:
        while chunk := file.read(_CHUNK_BYTES):
            digest.update(chunk)
    return digest.digest()
