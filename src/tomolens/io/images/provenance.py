"""The line in our image files' headers that keeps what the formats have no field for."""

import re
from typing import NamedTuple, Self

from tomolens.io.names import SIGNATURE

_NOT_HU, _UNORIENTED = ", not HU", ", no orientation"
_NIFTI_DESCRIPTION_BYTES = 79


class Provenance(NamedTuple):
    """What a later read must not lose.

    Attributes:
        processing: The steps' labels, such as "denoised upscaled".
        not_hu: Whether the source declared other units.
        unoriented: Whether the source stated no orientation, so that the affine's is made up.
        for_itk: Whether a tilted NIfTI file gets a qform without the tilt, so that ITK opens it.
    """

    processing: str = ""
    not_hu: bool = False
    unoriented: bool = False
    for_itk: bool = False

    @classmethod
    def parsed(cls, line: str) -> Self:
        flags, _, processing = line.partition(":") if SIGNATURE in line else ("", "", "")
        return cls(processing.strip(), _NOT_HU in flags, _UNORIENTED in flags)

    @property
    def line(self) -> str:
        steps = " ".join(dict.fromkeys(re.findall(r"[!-~]+", self.processing)))
        line = SIGNATURE + _NOT_HU * self.not_hu + _UNORIENTED * self.unoriented + (steps and f": {steps}")
        return line[:_NIFTI_DESCRIPTION_BYTES]
