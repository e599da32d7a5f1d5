"""Keep what a report needs of a scan while its slices stream past, so that none is computed twice."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace
from typing import Any

from tomolens.core.arrays import Array, Hu
from tomolens.core.scan import Scan
from tomolens.report.planes import packed_slice
from tomolens.report.reformats import Cut


@dataclass(frozen=True)
class Kept:
    """What is left of one slice: a line for each cut and, if asked for, its picture and its values."""

    lines: Sequence[Array]
    picture: dict[str, Any]
    hu: Hu | None


class Watcher:
    """Packs pictures on the threads that compute the slices, so the work spreads over the cores."""

    def __init__(
        self,
        scan: Scan,
        shown: Collection[int],
        measured: Collection[int],
        cuts: Sequence[Cut],
    ) -> None:
        self.scan, self.shown, self.measured, self.cuts = scan, shown, measured, cuts
        # No lock: each entry is complete when it is stored, and threads that race store the same thing.
        self._kept: dict[int, Kept] = {}

    def watch(self) -> Scan:
        """The same scan, with the watcher in its path."""
        return replace(self.scan, voxels=self._pass)

    def kept(self, index: int) -> Kept:
        if index not in self._kept:
            self._pass(index)
        return self._kept[index]

    def lines(self, cut: int) -> list[Array]:
        return [self.kept(index).lines[cut] for index in range(len(self.scan))]

    def values(self) -> Scan:
        """The scan again, whose measured slices now cost nothing."""
        return replace(
            self.scan,
            voxels=lambda index: self.scan.slice(index) if (hu := self.kept(index).hu) is None else hu,
        )

    def _pass(self, index: int) -> Hu:
        hu = self.scan.slice(index)
        if (index := index % len(self.scan)) not in self._kept:
            picture = packed_slice(hu, self.scan.geometry, index) if index in self.shown else {}
            lines = [cut.line(hu) for cut in self.cuts]
            self._kept[index] = Kept(lines, picture, hu if index in self.measured else None)
        return hu
