"""`tomolens serve`, and `tomolens spool` for its status."""

import time
from pathlib import Path
from typing import Annotated

import typer

from tomolens.cli.batching import TASK_OPTIONS, WITH_TASK_OPTIONS, Timeout, task_settings
from tomolens.cli.options import Json
from tomolens.cli.results import print_json, print_tables

app = typer.Typer()


@app.command(context_settings=WITH_TASK_OPTIONS, epilog=TASK_OPTIONS)
def serve(
    context: typer.Context,
    spool: Annotated[Path, typer.Option(metavar="DIR", help="Where images wait. Keep it across restarts.")],
    port: Annotated[int, typer.Option(min=0, max=65535, metavar="P", help="The port to listen on.")] = 11112,
    task: Annotated[
        str | None,
        typer.Option("--task", metavar="TASK", help="denoise, upscale, nodules, bones or simulate."),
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
    from tomolens.jobs import make_job
    from tomolens.node import routes as routing
    from tomolens.node.access import Tls
    from tomolens.node.service import Node, running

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
    with running(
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
    from tomolens.node.status import status_table

    tables = [status_table(folder, everything)]
    if as_json:
        print_json(tables)
    else:
        print_tables(tables)
