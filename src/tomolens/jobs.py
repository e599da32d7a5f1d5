"""One task from INPUT to OUT: what the command line, the node and a batch all run."""

from dataclasses import dataclass
from pathlib import Path
from typing import Literal

from tomolens.core.scan import Scan
from tomolens.io.names import image_suffix
from tomolens.io.output import staged_output
from tomolens.io.reading import open_scan
from tomolens.io.writing import notes_for, write_into
from tomolens.models.runtime import Model
from tomolens.tasks.catalogue import load_model
from tomolens.tasks.denoise import denoise
from tomolens.tasks.upscale import upscale, upscalers


@dataclass(frozen=True)
class Denoise:
    model: str | None = None
    strength: float = 1.0
    task: Literal["denoise"] = "denoise"

    def models(self) -> list[Model]:
        return [load_model(self.model, "denoise")]

    def __call__(self, scan: Scan) -> Scan:
        return denoise(scan, self.model, self.strength)


@dataclass(frozen=True)
class Upscale:
    model: tuple[str, ...] = ()
    scale: int | None = None
    slice_mm: float | None = None
    task: Literal["upscale"] = "upscale"

    def models(self) -> list[Model]:
        return list(upscalers(self.scale, self.slice_mm, self.model).values())

    def __call__(self, scan: Scan) -> Scan:
        return upscale(scan, self.scale, self.slice_mm, self.model)


@dataclass(frozen=True)
class Simulate:
    dose: float = 0.25
    seed: int = 0
    task: Literal["simulate"] = "simulate"

    def models(self) -> list[Model]:
        return []

    def __call__(self, scan: Scan) -> Scan:
        from tomolens.tasks.simulate import simulate  # SciPy is slow to import

        return simulate(scan, self.dose, self.seed)


# A task with its settings. Calling one gives its result for a scan, computed as it is written.
Job = Denoise | Upscale | Simulate
_TITLES = {"denoise": "Denoising", "upscale": "Upscaling", "simulate": "Simulated low dose"}


def run_job(
    job: Job, source: Path, out: Path, series: str | None = None, overwrite: bool = False, report: bool = True
) -> Scan:
    """Read `source`, and write the result to `out`, whole or not at all. Returns it, for its notes."""
    job.models()
    with staged_output(out, overwrite, [source]) as staged:
        return write_result(job, open_scan(source, series), staged, report)


def write_result(job: Job, scan: Scan, staged: Path, report: bool = True) -> Scan:
    """Process `scan` into a path from `staged_output`, with a report if that is a folder."""
    if not report or image_suffix(staged):
        result = job(scan)
        write_into(result, staged)
        return result
    from tomolens.report.before_after import BeforeAfter
    from tomolens.report.page import REPORT_FILE

    view = BeforeAfter()
    result = view.watch_output(job(view.watch_input(scan)))
    write_into(result, staged)
    cards = [model.card for model in job.models() if model.card]
    view.write(staged / REPORT_FILE, _TITLES[job.task], cards, notes_for(result, staged))
    return result
