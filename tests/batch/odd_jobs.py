"""Jobs that misbehave on cue, for worker processes to import."""

import os
import time
from dataclasses import dataclass
from pathlib import Path

from tomolens.tasks.denoise import Denoise
from tomolens.tasks.nodules import Nodules

CRASHES, WAITS, RAISES = 2, 3, 7


def until(condition, seconds=120):
    """Poll until `condition` gives something true, and return that."""
    deadline = time.monotonic() + seconds
    while not (value := condition()):
        assert time.monotonic() < deadline, "timed out"
        time.sleep(0.05)
    return value


@dataclass(frozen=True)
class Odd(Denoise):
    """By a scan's number of slices: dies, raises, or waits for a file `go` in the folder `cues`."""

    model: str = "tv"
    strength: float = 0
    cues: str = ""
    whole_series: bool = False

    @property
    def slicewise(self):
        return not self.whole_series

    def models(self):
        return []

    def __call__(self, scan):
        cues = Path(self.cues)
        with (cues / "calls").open("a", encoding="utf-8") as calls:
            print(os.getpid(), os.environ["TOMOLENS_THREADS"], os.environ["OMP_NUM_THREADS"], file=calls)
        if len(scan) == CRASHES:
            os._exit(9)
        if len(scan) == RAISES:
            raise ValueError("Phantom^Test")
        if len(scan) == WAITS:
            (cues / f"waiting-{os.getppid()}").touch()
            until((cues / "go").exists)
        return scan.with_hu(scan.hu)


@dataclass(frozen=True)
class Detect(Nodules):
    """Takes each bright spot for a nodule."""

    def models(self):
        return []

    def __call__(self, scan):
        from tests.detections import bright_spots

        return bright_spots(scan, self.min_score or 0)
