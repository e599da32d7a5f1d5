"""The line in our files' headers that keeps what their formats have no field for."""

import re
from typing import NamedTuple, Self

from tomolens.core.arrays import Array
from tomolens.core.scan import Facts
from tomolens.io.names import SIGNATURE

_FLAGS = {"not_hu": ", not HU", "unoriented": ", no orientation", "placeholder_grid": ", unit grid"}
_ACQUIRED = re.compile(r", from (\d+\.?\d*) mm")
_NIFTI_DESCRIPTION_BYTES = 79


class Forms(NamedTuple):
    """A NIfTI file's two affines where they differ, as after registration. Programs differ on which to use.

    Attributes:
        to_qform: 4x4, from where the sform puts a voxel to where the qform does, in LPS mm.
    """

    sform_code: int
    qform_code: int
    to_qform: Array


class Provenance(NamedTuple):
    """What a later read must not lose. The fields that are not described here are those of `Facts`.

    Attributes:
        not_hu: Whether the source declared other units.
        for_itk: Whether a tilted NIfTI file gets a qform without the tilt, so that ITK opens it.
        forms: The source's, which a NIfTI file keeps so that it lies on its source in every program.
    """

    processing: str = ""
    not_hu: bool = False
    unoriented: bool = False
    placeholder_grid: bool = False
    acquired_mm: float = 0.0
    for_itk: bool = False
    forms: Forms | None = None

    @classmethod
    def from_line(cls, line: str) -> Self | None:
        """None if Tomolens did not write it."""
        if SIGNATURE not in line:
            return None
        flags, _, processing = line.partition(":")
        not_hu, unoriented, placeholder_grid = (flag in flags for flag in _FLAGS.values())
        acquired_mm = float(found[1]) if (found := _ACQUIRED.search(flags)) else 0.0
        return cls(processing.strip(), not_hu, unoriented, placeholder_grid, acquired_mm)

    @property
    def line(self) -> str:
        line = SIGNATURE + "".join(flag for name, flag in _FLAGS.items() if getattr(self, name))
        if self.acquired_mm:
            line += f", from {self.acquired_mm:.3g} mm"
        if steps := " ".join(dict.fromkeys(re.findall(r"[!-~]+", self.processing))):
            line += f": {steps}"
        return line[:_NIFTI_DESCRIPTION_BYTES]

    @property
    def facts(self) -> Facts:
        return Facts(self.processing, self.acquired_mm, self.unoriented, self.placeholder_grid)
