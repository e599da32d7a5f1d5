"""What the commands that give tables share: a folder for their files, and printing."""

import json
from collections.abc import Iterable, Sequence
from contextlib import AbstractContextManager, nullcontext
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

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
