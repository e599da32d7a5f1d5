"""`tomolens batch`, and the task's own options, which `serve` takes too."""

from pathlib import Path
from typing import Annotated

import typer

from tomolens.cli.console import say
from tomolens.cli.processing import NoReport

app = typer.Typer()

# A task's options pass through unparsed, so that a new task needs nothing here.
WITH_TASK_OPTIONS = {"allow_extra_args": True, "ignore_unknown_options": True}
TASK_OPTIONS = "The task's own options follow, such as --model and --strength; see `tomolens TASK --help`."
Timeout = Annotated[
    float,
    typer.Option(min=0.001, max=10_000, metavar="N", help="Give up on a study or series after this long."),
]


def task_settings(arguments: list[str]) -> dict[str, list[str]]:
    """`--name value` and `--name=value`, as each name's values."""
    settings: dict[str, list[str]] = {}
    words = iter(arguments)
    for word in words:
        name, equals, value = word.partition("=")
        if not name.startswith("--"):
            raise typer.BadParameter(f"Unexpected argument '{word}'.")
        if not equals and (value := next(words, "--")).startswith("--"):
            raise typer.BadParameter(f"{name} is no option of this command, or lacks its value.")
        settings.setdefault(name[2:], []).append(value)
    return settings


@app.command(context_settings=WITH_TASK_OPTIONS, epilog=TASK_OPTIONS)
def batch(
    context: typer.Context,
    task: Annotated[
        str, typer.Argument(metavar="TASK", help="denoise, upscale, nodules, bones or simulate.")
    ],
    source: Annotated[
        Path, typer.Argument(metavar="INPUT", help="A folder tree of studies, or a CSV with a path column.")
    ],
    out: Annotated[Path, typer.Argument(metavar="OUT", help="A folder to make, or to carry on in.")],
    scheduler: Annotated[
        str | None, typer.Option(metavar="ADDRESS", help="Run on this Dask cluster. Needs the cluster extra.")
    ] = None,
    workers: Annotated[
        int | None,
        typer.Option(min=1, metavar="N", help="Studies at once on this machine.  [default: one a core]"),
    ] = None,
    timeout_minutes: Timeout = 60,
    no_report: NoReport = False,
) -> None:
    """Run a task over many studies, skipping those that are done."""
    if any(str(word).startswith("--") for word in (task, source, out)):
        raise typer.BadParameter("Put the task's own options after TASK INPUT OUT.")
    if scheduler and workers:
        raise typer.BadParameter("--workers is for this machine; a cluster has its own.")
    from tomolens.batch.running import run_batch
    from tomolens.batch.summary import INDEX_FILE, STATUS_FILE, count_failed, totals
    from tomolens.io.finding_tables import CSV_FILE
    from tomolens.io.names import expanded
    from tomolens.jobs import Search, make_job

    job, out = make_job(task, task_settings(context.args)), expanded(out)
    rows = run_batch(job, expanded(source), out, scheduler, workers, timeout_minutes, not no_report)
    say(totals(rows))
    findings = [out / CSV_FILE] if isinstance(job, Search) else []
    print(out / STATUS_FILE, *findings, out / INDEX_FILE, sep="\n")
    if count_failed(rows):
        say(f"Error: Not every study was processed. {out / STATUS_FILE} says which, and why.")
        raise typer.Exit(1)
