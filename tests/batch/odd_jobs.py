"""Jobs that misbehave on cue, for worker processes to import."""

import os
import time
from dataclasses import dataclass
from pathlib import Path

from tomolens.jobs import Denoise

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
class Detect(Denoise):
    """Leaves a segmentation, a report and a table beside its images, as a detector does."""

    spool: str = ""

    @property
    def slicewise(self):
        return False

    def models(self):
        return []

    def __call__(self, scan):
        import numpy as np

        from tomolens.core.findings import Finding, Mask
        from tomolens.io.seg import write_seg
        from tomolens.io.sr import write_sr

        (out,) = Path(self.spool).glob("work/*/written/1")
        labels = np.zeros(scan.geometry.shape, np.uint8)
        labels[1, 4:8, 4:8] = 1
        mask, centre = Mask(labels, scan.geometry), tuple(scan.geometry.to_patient((1, 5.5, 5.5)))
        findings = [Finding(1, "nodule", centre, 3.0, 0.9, 18.0, 40.0)]
        write_seg(scan, mask, findings, out / "seg.dcm", "test")
        write_sr(scan, mask, findings, out / "sr.dcm", "test")
        (out / "findings.csv").write_text("score\n0.9\n", encoding="utf-8")
        return scan.with_hu(scan.hu)
