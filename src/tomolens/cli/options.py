"""What the commands share: arguments, options, messages, progress bars and printed tables."""

import json
import logging
import re
import sys
from collections.abc import Iterable, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager, nullcontext
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from tomolens.core.parallel import show_progress

Input = Annotated[
    Path,
    typer.Argument(metavar="INPUT", help="A DICOM file, folder or zip, or a NIfTI, NRRD or MetaImage file."),
]
Out = Annotated[
    Path, typer.Argument(metavar="OUT", help="A folder to make, or one image file such as x.nii.gz.")
]
Series = Annotated[
    str | None,
    typer.Option(
        metavar="S", help="Which scan of several: its number in `tomolens info`, or its series UID."
    ),
]
Overwrite = Annotated[bool, typer.Option("--overwrite", help="Replace what Tomolens wrote there before.")]
ModelName = Annotated[
    str | None, typer.Option("--model", metavar="M", help="A name from `tomolens models`, or a run's folder.")
]
NoReport = Annotated[bool, typer.Option("--no-report", help="Skip report.html.")]
Json = Annotated[bool, typer.Option("--json", help="Print JSON.")]
Data = Annotated[
    list[Path],
    typer.Option(metavar="DIR", help="A folder of scans, or a CSV that lists them. May be repeated."),
]
Settings = Annotated[
    list[str] | None, typer.Option("--set", metavar="KEY=VALUE", help="Change a setting. May be repeated.")
]
Recipe = Annotated[str, typer.Argument(metavar="RECIPE", help="A method's name, or a TOML file.")]
Minutes = Annotated[
    float | None, typer.Option(metavar="N", help="Fit each run's whole schedule into this time.")
]
Preset = Annotated[str | None, typer.Option(metavar="NAME", help="A named group of settings, such as small.")]


_ARGUMENT = re.compile(r'`([a-z_]+)(?:="?([\w.-]+)"?)?`')


def say(message: str) -> None:
    print(_ARGUMENT.sub(_as_typed, message), file=sys.stderr, flush=True)


def _as_typed(argument: re.Match[str]) -> str:
    """The library's messages name Python's arguments, which here are options."""
    from typer.main import get_command

    from tomolens.cli import app

    name, value = argument.groups()
    if name == "out":
        return "OUT"
    flag, commands = f"--{name.replace('_', '-')}", get_command(app).commands  # type: ignore[attr-defined]
    if not any(flag in one.opts for command in commands.values() for one in command.params):
        return argument[0]
    return flag if value in (None, "True") else f"{flag} {value}"


def say_notes(notes: Iterable[str]) -> None:
    for note in notes:
        say(f"Note: {note}")


class _Sayer(logging.Handler):
    """Looks standard error up each time, since a progress bar takes it over to stay below the messages."""

    def emit(self, record: logging.LogRecord) -> None:
        say(self.format(record))


@contextmanager
def progress_bars() -> Iterator[None]:
    """Show the library's log messages, and on a terminal its progress."""
    logger = logging.getLogger("tomolens")
    logger.setLevel(logging.INFO)
    logger.propagate = False
    logger.addHandler(_Sayer())
    with show_progress(_bar):
        yield


def _bar(items: Iterable[Any], label: str, total: int) -> Iterable[Any]:
    if total < 2 or not sys.stderr.isatty():
        return items
    from rich.console import Console
    from rich.progress import track

    return track(items, label, total, console=Console(stderr=True), transient=True)


if TYPE_CHECKING:
    from tomolens.report.blocks import Table

OutFolder = Annotated[
    Path | None, typer.Option("--out", metavar="DIR", help="A folder to make: tables, figures, report.html.")
]


def staged_folder(out: Path, overwrite: bool, inputs: Iterable[Path]) -> AbstractContextManager[Path]:
    """`staged_output` for a folder. Enter it before the work, so that a refusal comes at once."""
    from tomolens.io.names import image_suffix
    from tomolens.io.output import staged_output

    if image_suffix(out):
        raise typer.BadParameter(f"The output must be a folder, but {out} is named as an image file.")
    return staged_output(out, overwrite, inputs)


def results_folder(
    out: Path | None, overwrite: bool, inputs: Iterable[Path]
) -> AbstractContextManager[Path | None]:
    """`staged_folder` if there is an `out`."""
    return staged_folder(out, overwrite, inputs) if out else nullcontext()


def print_tables(tables: "Sequence[Table]") -> None:
    from tomolens.report.tables import markdown_section

    print("\n\n".join(map(markdown_section, tables)))


def print_json(tables: "Sequence[Table]", **settings: object) -> None:
    """One object: `settings`, then each table under its name, with its rows keyed by column."""
    from tomolens.report.tables import as_json

    records = {table.name: json.loads(as_json(table)) for table in tables}
    for record in records.values():
        columns = record.pop("columns")
        record["rows"] = [dict(zip(columns, row, strict=True)) for row in record["rows"]]
    print(json.dumps(settings | records, indent=1))


def name_scans(arguments: list[str], taken: dict[str, Path]) -> dict[str, Path]:
    """`taken`, then each scan by its given name or by the shortest end of its path that tells it apart."""
    from tomolens.io.names import expand_path

    named = []
    for argument in arguments:
        name, _, path = argument.partition("=")
        if not (name.strip() and path) or Path(argument).exists():
            name, path = "", argument
        named.append((name.strip(), expand_path(path)))
    every = {path.absolute().parts for path in (*taken.values(), *(path for _, path in named))}
    paths = dict(taken)
    for name, scan in named:
        parts, depth = scan.absolute().parts, 1
        while any(other != parts and other[-depth:] == parts[-depth:] for other in every):
            depth += 1
        label = name or "/".join(parts[-depth:])
        while label in paths:
            label += f" ({len(paths)})"
        paths[label] = scan
    return paths
