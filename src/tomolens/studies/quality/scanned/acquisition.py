"""How each scan was made, as far as its headers say: its dose and its reconstruction."""

import math
import struct
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import compress
from typing import NamedTuple, Self

import numpy as np

from tomolens.core.arrays import spread
from tomolens.core.errors import TomolensError
from tomolens.core.scan import Scan
from tomolens.io.dicom.elements import Elements
from tomolens.io.dicom.origin import Origin

_HEADERS_READ = 5
_SAME_DOSE_SHARE = 0.03


@dataclass(frozen=True)
class Acquisition:
    """Each value is None, or empty, where the scan does not state it."""

    ctdi_mgy: float | None = None
    mas: float | None = None
    kv: float | None = None
    kernel: str = ""
    thickness_mm: float | None = None

    @classmethod
    def read(cls, scan: Scan, indices: Sequence[int]) -> Self:
        """The dose is the mean over the measured slices, since the tube current may vary along a scan."""
        if not getattr(scan.source, "frames", None):
            return cls(thickness_mm=scan.geometry.thickness_mm)
        origin = Origin(scan)
        headers = [origin.elements(index) for index in spread(indices, _HEADERS_READ)]
        return cls(
            _mean([_double(header, "CTDIvol") for header in headers]),
            _mean([_exposure_mas(header) for header in headers]),
            headers[0].number("KVP"),
            headers[0].text("ConvolutionKernel").replace("\\", " "),
            scan.geometry.thickness_mm,
        )


class Doses(NamedTuple):
    """One for each scan, or none if they cannot be put on one scale."""

    values: Sequence[float]
    unit: str


def common_doses(acquisitions: Sequence[Acquisition], given: Sequence[float] = ()) -> Doses:
    """Those `given`; or CTDIvol; or mAs, which is a measure of dose only at one tube voltage."""
    if given:
        if len(given) != len(acquisitions) or not all(0 < dose < math.inf for dose in given):
            raise TomolensError(
                f"`dose` must be a positive number for each of the {len(acquisitions)} scans."
            )
        return Doses(given, "as given")
    ctdi_mgy = [one.ctdi_mgy for one in acquisitions if one.ctdi_mgy]
    if len(ctdi_mgy) == len(acquisitions):
        return Doses(ctdi_mgy, "mGy")
    mas = [one.mas for one in acquisitions if one.mas]
    if len(mas) == len(acquisitions) and len({one.kv for one in acquisitions}) == 1:
        return Doses(mas, "mAs")
    return Doses([1.0] if len(acquisitions) == 1 else [], "relative")


def reconstructions(acquisitions: Sequence[Acquisition]) -> list[str]:
    """A name for each scan, from whichever of kernel, thickness and voltage differ between the scans."""
    facts = [
        (
            one.kernel,
            f"{one.thickness_mm:.2g} mm" if one.thickness_mm else "",
            f"{one.kv:g} kV" if one.kv else "",
        )
        for one in acquisitions
    ]
    differing = [len(set(values)) > 1 for values in zip(*facts, strict=True)]
    return [" ".join(filter(None, compress(own, differing))) or "the scan" for own in facts]


def series_labels(names: Sequence[str], doses: Sequence[float]) -> list[str]:
    """The names, numbered where two scans have the same name and dose.

    Headers often do not tell a vendor's reconstructions apart, so such scans are never pooled.
    """
    labels = []
    for at, name in enumerate(names):
        earlier = sum(
            names[other] == name
            and (not doses or math.isclose(doses[other], doses[at], rel_tol=_SAME_DOSE_SHARE))
            for other in range(at)
        )
        labels.append(f"{name} ({earlier + 1})" if earlier else name)
    return labels


def _exposure_mas(header: Elements) -> float | None:
    current_ma, time_ms = header.number("XRayTubeCurrent"), header.number("ExposureTime")
    stated = _double(header, "ExposureInmAs") or header.number("Exposure")
    return stated or (current_ma * time_ms / 1000 if current_ma and time_ms else None)


def _double(header: Elements, keyword: str) -> float | None:
    """A value stored in binary, where most of DICOM's numbers are text."""
    raw = header.raw(keyword)
    return struct.unpack("<d" if header.little else ">d", raw)[0] if len(raw) == 8 else None


def _mean(values: Sequence[float | None]) -> float | None:
    usable = [value for value in values if value and 0 < value < math.inf]
    return float(np.mean(usable)) if len(usable) == len(values) else None
