"""The time that a method spends on a scan, less the time that it waits for the scan to be read."""

from collections.abc import Callable
from dataclasses import replace
from time import perf_counter
from typing import TypeVar

from tomolens.core.arrays import Hu
from tomolens.core.parallel import in_worker
from tomolens.core.scan import Scan

Argument = TypeVar("Argument")
Result = TypeVar("Result")


class Stopwatch:
    """Adds up wall-clock seconds over calls made one at a time."""

    def __init__(self) -> None:
        self.seconds = 0.0

    def time_call(self, function: Callable[[Argument], Result], argument: Argument) -> Result:
        start = perf_counter()
        result = function(argument)
        self.seconds += perf_counter() - start
        return result

    def excusing(self, scan: Scan) -> Scan:
        """The same scan, for use within `timed` calls, with the reading of its slices taken off the clock."""

        def read(index: int) -> Hu:
            start = perf_counter()
            hu = scan.slice(index)
            # Reads on several threads overlap, so taking them all off would flatter the method.
            if not in_worker():
                self.seconds -= perf_counter() - start
            return hu

        return replace(scan, voxels=read)
