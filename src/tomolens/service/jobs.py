"""One task from INPUT to OUT: what the command line, the viewer, the node and a batch all run."""

import hashlib
from collections.abc import Mapping
from pathlib import Path
from typing import Any, get_origin

from pydantic import TypeAdapter, ValidationError

from tomolens.core.errors import TomolensError
from tomolens.core.settings import problems
from tomolens.io.names import expand_path
from tomolens.io.output import staged_output
from tomolens.io.reading import open_scan
from tomolens.models.loading import method_named
from tomolens.tasks import task_named
from tomolens.tasks.base import Job, Result


def make_job(task: str, settings: Mapping[str, Any], folder: Path = Path()) -> Job:
    """A checked job for any number of scans, from settings as typed or as read from TOML.

    A run's folder is sought from `folder`.
    """
    kind = task_named(task).job
    if not kind.runs_alone:
        raise TomolensError(f"The task {task} needs more than a scan, so it runs on one scan at a time.")
    types = {name: one for name, (one, option) in kind.options().items() if not option.one_scan}
    values = {}
    for name, value in settings.items():
        key = name.replace("-", "_")
        if key not in types:
            raise TomolensError(f"The task {task} has no setting '{name}'. It has: {', '.join(types)}.")
        items = value if isinstance(value, list) else [value]
        if key == "model":
            items = [_locate(str(item), folder) for item in items]
        values[key] = items[0] if len(items) == 1 and get_origin(types[key]) is not tuple else items
    try:
        job = TypeAdapter(kind).validate_python(values)
    except ValidationError as error:
        raise TomolensError(f"Bad settings for {task}. {problems(error)}.") from error
    job.models()
    return job


def _locate(model: str, folder: Path) -> str:
    """Absolute, since a worker may run in another folder."""
    run = folder / expand_path(model)
    return str(run.absolute()) if model and not method_named(model, folder) and run.is_dir() else model


def describe(job: Job) -> str:
    """All that decides a job's result. A model counts by its checksum, wherever it lies."""
    parts = [job.task.name, *(f"model {model.identity}" for model in job.models())]
    return ", ".join(parts + [f"{key} {value}" for key, value in job.settings().items() if value is not None])


def job_key(job: Job) -> str:
    """A short name for `describe(job)`, by which stored results are recognised."""
    return f"{job.task.name}-{hashlib.sha256(describe(job).encode()).hexdigest()[:8]}"


def run_job(
    job: Job,
    source: Path,
    out: Path,
    series: str | None = None,
    overwrite: bool = False,
    report: bool = True,
    label: str = "",
) -> Result:
    """Read `source`, and write the result to `out`, whole or not at all. Returns it, for its notes."""
    describe(job)  # A bad model or threshold is refused before anything is read.
    with staged_output(out, overwrite, [source, *job.inputs()]) as staged:
        return job.write(open_scan(source, series), staged, report, label)
