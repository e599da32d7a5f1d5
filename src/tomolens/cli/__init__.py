"""The `tomolens` command. Its modules import the library inside each command, so help comes at once."""

import signal
import sys
import warnings

import typer

from tomolens.cli import files, process, quality, service, train, view
from tomolens.cli.options import progress_bars, say
from tomolens.core.errors import TomolensError, is_out_of_memory
from tomolens.tasks import TASKS
from tomolens.version import __version__


def make_app() -> typer.Typer:
    """The commands, one of them for each row that the task table has now."""
    app = typer.Typer(
        help="Deep learning for CT on a laptop CPU. Research software, not a medical device.",
        epilog="Start with `tomolens demo`. `tomolens COMMAND --help` gives a command's options.",
        callback=_options,
        no_args_is_help=True,
        add_completion=False,
        rich_markup_mode=None,
        # Tracebacks with local variables would print patient names.
        pretty_exceptions_enable=False,
    )
    for task in TASKS.values():
        app.command(task.name)(process.task_command(task))
    for group in (process, view, files, quality, train, service):
        app.add_typer(group.app)
    return app


def _print_version(wanted: bool) -> None:
    if wanted:
        print(__version__)
        raise typer.Exit


def _options(
    version: bool = typer.Option(False, "--version", callback=_print_version, help="Print the version."),
) -> None: ...


app = make_app()


def main() -> None:
    """Run the command line, turning each refusal into a message and exit status 1."""
    # As an exception, a polite kill lets unfinished output be cleared away.
    signal.signal(signal.SIGTERM, lambda *_: sys.exit(143))
    sys.stdout.reconfigure(errors="backslashreplace")  # type: ignore[union-attr]
    # pydicom's remarks on other writers' mistakes quote header values, which may name a patient.
    warnings.filterwarnings("ignore", category=UserWarning, module=r"pydicom\.")
    try:
        with progress_bars():
            app()
    except Exception as error:
        if is_out_of_memory(error):
            say("Error: Memory ran out. Close other programs, or set TOMOLENS_THREADS=1 to need less.")
        elif isinstance(error, TomolensError | OSError):
            say(f"Error: {error}")
        else:
            raise
        sys.exit(1)
