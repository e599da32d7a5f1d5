"""One scan in the viewer: its slices, its results, and the tasks that can be run on it."""

import json
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import lru_cache
from pathlib import Path
from threading import Lock
from typing import Any

from tomolens.core.columns import Record
from tomolens.core.errors import TomolensError
from tomolens.core.parallel import remember
from tomolens.core.scan import Scan
from tomolens.io.output import require_apart, staged_output
from tomolens.io.reading import open_scan
from tomolens.io.scan_code import scan_code
from tomolens.report.planes import window_record
from tomolens.service.jobs import job_key, make_job, run_job
from tomolens.service.view.results import FindingsResult, ImageResult, Result, open_result
from tomolens.tasks import TASKS
from tomolens.tasks.base import ImageJob, Task

LIVE_SETTING = "strength"
_KEPT_SLICES = 64
_REVIEWED = "reviewed"


@dataclass(frozen=True)
class Source:
    """What the viewer was given for one scan.

    Attributes:
        results: Folders or image files.
        label: The user's or a batch's name for it.
    """

    path: Path
    series: str | None = None
    results: Sequence[Path] = ()
    label: str = ""


class Study:
    """New results go in a folder under `out` that is named by the scan's code, and are found there again.

    Args:
        scan: That of `source`, if it is open already.
        prior: The earlier scan of a follow-up.
    """

    def __init__(
        self, source: Source, out: Path, scan: Scan | None = None, prior: Scan | None = None
    ) -> None:
        self.source, opened = source, scan or open_scan(source.path, source.series)
        # A live task asks again for the slices round the one on the screen.
        self.scan = replace(opened, voxels=remember(opened.slice, _KEPT_SLICES))
        self.prior = prior
        self.code = scan_code(self.scan)
        self.folder = out / self.code
        self._results: dict[str, Result] = {}
        self._lock = Lock()
        self._live = lru_cache(maxsize=2)(self._start_live)

    def results(self) -> dict[str, Result]:
        """By a name that an address can hold: those that were given, and then those in its own folder."""
        paths = {f"given-{number}": path for number, path in enumerate(self.source.results, 1)}
        given = {path.resolve() for path in paths.values()}
        for path in sorted(self.folder.glob("[!.]*"), key=lambda path: path.stat().st_mtime):
            if path.is_dir() and path.resolve() not in given:
                paths[path.name] = path
        with self._lock:
            for name in paths.keys() - self._results.keys():
                self._results[name] = open_result(paths[name], self.scan, self.prior)
            return {name: self._results[name] for name in paths}

    def result(self, name: str) -> Result:
        if not (result := self._results.get(name) or self.results().get(name)):
            raise TomolensError("There is no such result.")
        return result

    def findings(self, name: str) -> FindingsResult:
        if not isinstance(result := self.result(name), FindingsResult):
            raise TomolensError("That result has no findings to review.")
        return result

    def image(self, name: str) -> Scan:
        """The scan itself, the earlier one, or a result."""
        if own := {"input": self.scan, "prior": self.prior}.get(name):
            return own
        if not isinstance(result := self.result(name), ImageResult):
            raise TomolensError("That result is not an image.")
        return result.scan

    def listing(self) -> list[Record]:
        """The page opens those that were given, and the findings that a reader last worked on here."""
        results = self.results()
        own = [
            name for name, one in results.items() if one.kind == "findings" and f"-{_REVIEWED}-" not in name
        ]
        return [
            {
                "name": name,
                "kind": result.kind,
                "title": self._title(result.path),
                "path": str(result.path),
                "opens": result.path in self.source.results or name in own[-1:],
            }
            for name, result in results.items()
        ]

    def live(self, task: str, settings: Mapping[str, Any]) -> Scan:
        """What a live task makes of the scan. Each slice is computed when it is asked for."""
        return self._live(task, json.dumps(dict(settings), sort_keys=True))

    def plan_run(self, task: str, settings: Mapping[str, Any]) -> Callable[[], str]:
        """Check the settings, and give the work, which runs the command's own job and names its result."""
        if unknown := settings.keys() - {option["name"] for option in _options(TASKS.get(task))}:
            raise TomolensError(f"The viewer cannot set {min(unknown)} for {task}.")
        job = make_job(task, settings)
        shown = [f"{name}-{getattr(job, name):g}" for name in sorted(settings)]
        out = self.folder / "-".join([task, *shown, job_key(job).rpartition("-")[2]])
        require_apart(out, [self.source.path])

        def work() -> str:
            # The same job gives the same result, and the earlier one may have a review by now.
            if not out.exists():
                run_job(job, self.source.path, out, self.source.series)
            return out.name

        return work

    def plan_export(self, name: str) -> Callable[[], str]:
        """Give the work that writes a review's full result. An earlier export is never replaced."""
        result = self.findings(name)

        def work() -> str:
            from tomolens.report.detections import write_detection

            stem, number = f"{result.path.name.partition(f'-{_REVIEWED}-')[0]}-{_REVIEWED}", 1
            while (out := self.folder / f"{stem}-{number}").exists():
                number += 1
            with staged_output(out, False, [self.source.path]) as staged:
                write_detection(result.reviewed(), staged, label=self.source.label)
            return out.name

        return work

    def _start_live(self, task: str, settings: str) -> Scan:
        values = json.loads(settings)
        if task not in TASKS or not is_live(TASKS[task]) or values.keys() - {LIVE_SETTING}:
            raise TomolensError(f"The task {task} cannot be shown live with these settings.")
        job = make_job(task, values)
        assert isinstance(job, ImageJob)
        return job(self.scan)

    def _title(self, path: Path) -> str:
        """Such as "Denoising, strength 0.5" for one of its own folders."""
        made, _, export = path.name.partition(f"-{_REVIEWED}-")
        task, *settings = made.split("-")
        if path.parent != self.folder or task not in TASKS:
            return path.name
        words = " ".join(settings[:-1]).replace("_", " ")
        return ", ".join(filter(None, [TASKS[task].title, words, export and f"export {export}"]))


def is_live(task: Task) -> bool:
    """Whether the slice on the screen can follow a slider."""
    return task.job.runs_alone and LIVE_SETTING in task.job.options() and task.job().slicewise


def task_records() -> list[Record]:
    """The tasks that get a button."""
    return [
        {
            "name": task.name,
            "title": task.title,
            "about": (task.job.__doc__ or "").strip().splitlines()[0],
            "limits": task.job.limits,
            "window": window_record(task.window),
            "options": _options(task),
            "live": is_live(task) and {"setting": LIVE_SETTING, "start": getattr(task.job, LIVE_SETTING)},
        }
        for task in TASKS.values()
        if task.job.runs_alone
    ]


def _options(task: Task | None) -> list[Record]:
    """A task's numbers. Models and other files are left out, so that a page cannot name a path."""
    return [
        {"name": name, "help": " ".join(option.help.split()), "default": getattr(task.job, name)}
        for name, (kind, option) in (task.job.options().items() if task else ())
        if task and not option.one_scan and kind in (int, float, int | None, float | None)
    ]
