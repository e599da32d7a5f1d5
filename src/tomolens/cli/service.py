"""The commands that run unattended: `batch`, `serve` and `spool`."""

import time
from pathlib import Path
from typing import Annotated

import typer

from tomolens.cli.options import Json, NoReport, print_json, print_tables, say
from tomolens.tasks import TASKS

app = typer.Typer()

_TASK_NAMES = f"One of {', '.join(name for name, task in TASKS.items() if task.job.runs_alone)}."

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
    task: Annotated[str, typer.Argument(metavar="TASK", help=_TASK_NAMES)],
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
    from tomolens.io.names import expand_path
    from tomolens.service.batch.runner import run_batch, summary_files
    from tomolens.service.batch.tables import STATUS_FILE, count_failed, totals
    from tomolens.service.jobs import make_job

    job, out = make_job(task, task_settings(context.args)), expand_path(out)
    rows = run_batch(job, expand_path(source), out, scheduler, workers, timeout_minutes, not no_report)
    say(totals(rows))
    print(*(out / name for name in summary_files(job)), sep="\n")
    if count_failed(rows):
        say(f"Error: Not every study was processed. {out / STATUS_FILE} says which, and why.")
        raise typer.Exit(1)


@app.command(context_settings=WITH_TASK_OPTIONS, epilog=TASK_OPTIONS)
def serve(
    context: typer.Context,
    spool: Annotated[Path, typer.Option(metavar="DIR", help="Where images wait. Keep it across restarts.")],
    port: Annotated[int, typer.Option(min=0, max=65535, metavar="P", help="The port to listen on.")] = 11112,
    task: Annotated[
        str | None,
        typer.Option("--task", metavar="TASK", help=_TASK_NAMES),
    ] = None,
    forward: Annotated[str | None, typer.Option(metavar="AET@HOST:PORT", help="Where results go.")] = None,
    ae_title: Annotated[
        str | None, typer.Option(metavar="AET", help="The node's own title.  [default: TOMOLENS]")
    ] = None,
    routes: Annotated[
        Path | None, typer.Option(metavar="TOML", help="A task and a destination for each called AE title.")
    ] = None,
    quiet_seconds: Annotated[
        float,
        typer.Option(min=0, max=86_400, metavar="N", help="Process a series after this long with no image."),
    ] = 30,
    keep_seconds: Annotated[
        float | None,
        typer.Option(
            min=0,
            metavar="N",
            help="Keep delivered sources for late slices, if the task needs the whole series.  "
            "[default: 10 quiet periods]",
        ),
    ] = None,
    timeout_minutes: Timeout = 60,
    host: Annotated[
        str, typer.Option(metavar="ADDRESS", help="Where to listen. Any but loopback needs --allow.")
    ] = "127.0.0.1",
    allow: Annotated[
        list[str] | None,
        typer.Option(metavar="[AET@]ADDRESS[/BITS]", help="A caller to accept. May be repeated."),
    ] = None,
    tls_cert: Annotated[
        Path | None,
        typer.Option(metavar="PEM", help="The node's certificate. It then listens with TLS only."),
    ] = None,
    tls_key: Annotated[Path | None, typer.Option(metavar="PEM", help="The certificate's key.")] = None,
    tls_ca: Annotated[
        Path | None, typer.Option(metavar="PEM", help="The authority that must have signed each peer.")
    ] = None,
    forward_tls: Annotated[bool, typer.Option("--forward-tls", help="Forward with TLS.")] = False,
) -> None:
    """Run a DICOM node beside a scanner or a PACS.

    It receives series, processes them, and forwards the results. It needs the node extra.
    """
    from tomolens.core.errors import require_extra

    require_extra("node", "pynetdicom")
    from tomolens.service.jobs import make_job
    from tomolens.service.node import routes as routing
    from tomolens.service.node.access import Tls
    from tomolens.service.node.server import Node, run_node

    settings = task_settings(context.args)
    if routes and (task or forward or ae_title or forward_tls or settings):
        raise typer.BadParameter(
            "With --routes, each title, task, setting and destination goes in that file."
        )
    if routes:
        table = routing.read_routes(routes)
    elif task and forward:
        route = routing.Route(make_job(task, settings), routing.Destination.parse(forward, forward_tls))
        table = {routing.ae_title(ae_title or "TOMOLENS"): route}
    else:
        raise typer.BadParameter("Give --task and --forward, or --routes.")
    tls = Tls(tls_cert, tls_key, tls_ca)
    with run_node(
        Node(table, spool, port, host, allow or (), quiet_seconds, keep_seconds, timeout_minutes, tls)
    ):
        while True:
            time.sleep(3600)


@app.command("spool")
def spool_status(
    folder: Annotated[Path, typer.Argument(metavar="DIR", help="A node's --spool.")],
    everything: Annotated[bool, typer.Option("--all", help="List delivered series too.")] = False,
    as_json: Json = False,
) -> None:
    """Show a node's status.

    It lists what is waiting, being forwarded or set aside, and why.
    """
    from tomolens.service.node.status import status_table

    tables = [status_table(folder, everything)]
    if as_json:
        print_json(tables)
    else:
        print_tables(tables)
