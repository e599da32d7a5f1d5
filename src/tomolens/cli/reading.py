"""`tomolens reader-study`: make a blinded reading, and score it."""

from pathlib import Path
from typing import Annotated

import typer

from tomolens.cli.console import say, say_notes
from tomolens.cli.naming import labelled
from tomolens.cli.options import Overwrite
from tomolens.cli.results import print_tables, staged_folder

app = typer.Typer()
study = typer.Typer(help="Blinded reading of several methods' images.", no_args_is_help=True)
app.add_typer(study, name="reader-study")

_DEFAULT_SLICES = 10


@study.command()
def create(
    reference: Annotated[Path, typer.Argument(metavar="REFERENCE", help="The scan shown beside each image.")],
    methods: Annotated[
        list[str],
        typer.Argument(metavar="[NAME=]SCAN...", help="Two or more methods' outputs for that scan."),
    ],
    out: Annotated[
        Path, typer.Option(metavar="DIR", help="A folder to make, for the readers' page and the key.")
    ],
    slices: Annotated[
        int | None,
        typer.Option(
            min=1, metavar="N", help=f"How many slices, spread evenly.  [default: {_DEFAULT_SLICES}]"
        ),
    ] = None,
    at: Annotated[
        list[int] | None,
        typer.Option(
            min=1, metavar="N", help="Use this slice of the reference, counted from 1. May be repeated."
        ),
    ] = None,
    seed: Annotated[
        int | None, typer.Option(metavar="N", help="Fix the shuffled order.  [default: random]")
    ] = None,
    series: Annotated[
        str | None,
        typer.Option(metavar="S", help="Which scan, if REFERENCE holds several: see `tomolens info`."),
    ] = None,
    overwrite: Overwrite = False,
) -> None:
    """Make a page of images for readers to grade.

    The images are shuffled and unlabelled, and a key to them is to be kept from the readers.
    """
    from tomolens.io.reading import open_scan
    from tomolens.studies.reader_study.create import KEY_FILE, PAGE_FILE, create_study

    if at and slices:
        raise typer.BadParameter("Give --slices or --at, not both.")
    paths = labelled(methods, {})
    with staged_folder(out, overwrite, [reference, *paths.values()]) as folder:
        original = open_scan(reference, series)
        scans = {name: open_scan(path) for name, path in paths.items()}
        key, notes = create_study(folder, original, scans, at or slices or _DEFAULT_SLICES, seed)
    say_notes([*original.notes, *notes])
    say(f"Study {key.study} has {len(key.images)} images. Give readers the page, and keep the key from them.")
    print(f"Page: {out / PAGE_FILE}\nKey:  {out / KEY_FILE}")


@study.command()
def score(
    files: Annotated[
        list[Path], typer.Argument(metavar="SCORES...", help="The files that readers exported.")
    ],
    key: Annotated[
        list[Path],
        typer.Option(metavar="JSON", help="The study's key.json. Repeat it to pool several studies."),
    ],
    out: Annotated[
        Path | None, typer.Option(metavar="DIR", help="A folder to make, for the tables and report.html.")
    ] = None,
    overwrite: Overwrite = False,
) -> None:
    """Tabulate the grades, and the readers' agreement."""
    from tomolens.report.blocks import Table, Text
    from tomolens.report.results import write_results
    from tomolens.studies.reader_study.summary import score_study

    blocks = score_study(files, key)
    if out:
        with staged_folder(out, overwrite, [*files, *key]) as folder:
            write_results(folder, "Reader study", blocks)
    print_tables([block for block in blocks if isinstance(block, Table)])
    say_notes(note for block in blocks if isinstance(block, Text) for note in block.paragraphs)
