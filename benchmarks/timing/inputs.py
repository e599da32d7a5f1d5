"""The studies that are timed, each made once from the real scans."""

import shutil
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path

import numpy as np

import tomolens as tl
from tomolens.core.arrays import block_means
from tomolens.core.grids import with_pixels


@dataclass(frozen=True)
class Study:
    """A folder of DICOM files."""

    path: Path
    slices: int
    side: int

    def __str__(self):
        return f"{self.slices:,} x {self.side} x {self.side}"


class Inputs:
    def __init__(self, data, work, quick):
        self.data, self.work, self.quick = data, work, quick
        self.chest = Family(data / "scans" / "chest-LIDC-IDRI-0001", work, quick)
        self.abdomen = Family(data / "scans" / "abdomen-CRLM-CT-1004", work, quick)

    def out(self, name="out"):
        """A new path. What the last one holds is deleted now, so that no run is timed deleting it."""
        folder = self.work / "results"
        shutil.rmtree(folder, ignore_errors=True)
        folder.mkdir()
        return folder / name


class Family:
    """A real study, and uncompressed ones of other sizes that are made of its slices."""

    def __init__(self, source, work, quick):
        self._source, self._work, self._quick = source, work, quick

    @cached_property
    def scan(self):
        return tl.read(self._source)

    @cached_property
    def usual(self):
        return self.made(6) if self._quick else Study(self._source, *self.scan.geometry.shape[:2])

    def tenfold(self, study):
        return self.made(study.slices, study.side, 2 if self._quick else 10)

    def made(self, slices=None, side=None, times=1):
        """The middle slices, cut to their middle pixels, and repeated back and forth so that they join up."""
        scan, slices = self.scan, slices or self.usual.slices
        shrink = 2 if self._quick else 1
        grid = with_pixels(scan.geometry, tuple(size // shrink for size in scan.geometry.size))
        side = side or grid.size[0]
        study = Study(
            self._work / f"{self._source.name}-{slices}-{side}-{times}" / "dicom", slices * times, side
        )
        if study.path.exists():
            return study
        first, edge = (len(scan) - slices) // 2, (grid.size[0] - side) // 2
        order = first + np.resize([*range(slices), *reversed(range(slices))], study.slices)
        steps = np.arange(study.slices)[:, None] * grid.slice_step_mm
        geometry = replace(grid, size=(side, side), positions_mm=grid.to_patient((first, edge, edge)) + steps)

        def plane(index):
            return block_means(scan.hu[order[index]], shrink)[edge : edge + side, edge : edge + side]

        tl.write(replace(scan, geometry=geometry, voxels=plane), study.path.parent)
        return study
