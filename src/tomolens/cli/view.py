"""`tomolens view`."""

from contextlib import suppress
from pathlib import Path
from typing import Annotated

import typer

from tomolens.cli.options import Series, say

app = typer.Typer()


@app.command()
def view(
    source: Annotated[
        Path, typer.Argument(metavar="INPUT", help="A scan, a folder of scans, or the OUT of a batch.")
    ],
    results: Annotated[
        list[Path] | None,
        typer.Argument(metavar="[RESULT]...", help="The OUT of a command that was run on this scan."),
    ] = None,
    series: Series = None,
    out: Annotated[
        Path | None,
        typer.Option(metavar="DIR", help="Where the buttons' results go.  [default: tomolens-results]"),
    ] = None,
    prior: Annotated[
        Path | None,
        typer.Option(metavar="EARLIER", help="The earlier scan of a follow-up, to show beside this one."),
    ] = None,
    no_browser: Annotated[bool, typer.Option("--no-browser", help="Only print the address.")] = False,
) -> None:
    """Open a scan in the browser, to read it, run tasks on it and review their findings.

    The viewer's address is the first line printed. It answers only on this computer.
    """
    import threading
    import webbrowser

    from tomolens.service.view.server import Server
    from tomolens.service.view.worklist import Worklist

    worklist = Worklist(source, results or (), series, out, prior)
    server = Server(worklist)
    print(server.address, flush=True)
    say(f"New results will go in {worklist.out}. Press Ctrl+C to stop the viewer.")
    if not no_browser:
        # Some browsers are waited for until they close.
        threading.Thread(target=webbrowser.open, args=[server.launch_address], daemon=True).start()
    with suppress(KeyboardInterrupt):
        server.run()
