"""`tomolens compare`: scores and pictures for finished images."""

from dataclasses import asdict
from itertools import zip_longest
from pathlib import Path
from typing import Annotated

import typer

from tomolens.cli.console import say_notes
from tomolens.cli.naming import labelled
from tomolens.cli.options import Json, Overwrite
from tomolens.cli.results import OutFolder, print_json, print_tables, results_folder

app = typer.Typer()

ConventionName = Annotated[
    str | None,
    typer.Option(
        "--convention",
        metavar="NAME",
        help="red-cnn (the default: -160..240 HU), ldct-benchmark (add -chest or -head), wide or srcnn.",
    ),
]
Window = Annotated[
    tuple[float, float] | None, typer.Option(metavar="LOW HIGH", help="Score within your own window, in HU.")
]


@app.command()
def compare(
    reference: Annotated[Path, typer.Argument(metavar="REFERENCE", help="The scan taken as the truth.")],
    others: Annotated[list[str], typer.Argument(metavar="[NAME=]OTHER...", help="The scans to judge.")],
    out: OutFolder = None,
    convention: ConventionName = None,
    window: Window = None,
    at: Annotated[
        int | None,
        typer.Option(
            "--slice", metavar="N", help="For the ROI, profile and pictures; from 1.  [default: the middle]"
        ),
    ] = None,
    roi: Annotated[
        tuple[int, int, int] | None,
        typer.Option(metavar="ROW COLUMN SIZE", help="A square's first pixel, from 0, and its side."),
    ] = None,
    profile: Annotated[
        tuple[float, float, float, float] | None,
        typer.Option(metavar="ROW COLUMN ROW COLUMN", help="The ends of a line across a peak."),
    ] = None,
    series: Annotated[
        list[str] | None,
        typer.Option(
            metavar="S", help="Which scan of several in REFERENCE. Repeat it for each OTHER in turn."
        ),
    ] = None,
    overwrite: Overwrite = False,
    as_json: Json = False,
) -> None:
    """Score scans against a reference.

    It gives PSNR, SSIM, FSIM, RMSE, ROI statistics and FWHM.
    """
    from tomolens.io.reading import open_scan
    from tomolens.metrics.conventions import choose_convention
    from tomolens.metrics.profiles import Line
    from tomolens.metrics.regions import Roi
    from tomolens.report.blocks import Text
    from tomolens.report.results import write_results
    from tomolens.studies.compare import compare_scans
    from tomolens.studies.comparison import REFERENCE, Placement

    chosen = choose_convention(convention, window)
    paths = labelled(others, {REFERENCE: reference})
    if len(series or ()) > len(paths):
        raise typer.BadParameter(f"--series is given more often than there are scans ({len(paths)}).")
    placement = Placement(at, Roi(*roi) if roi else None, Line(*profile) if profile else None)
    with results_folder(out, overwrite, paths.values()) as folder:
        scans = {name: open_scan(paths[name], which) for name, which in zip_longest(paths, series or ())}
        notes = [f"{name}: {note}" for name, scan in scans.items() for note in scan.notes]
        result = compare_scans(scans.pop(REFERENCE), scans, chosen, placement)
        if folder:
            write_results(
                folder, "Comparison", [*([Text("Notes", notes)] if notes else []), *result.blocks()]
            )
    say_notes(notes)
    if as_json:
        print_json([*result.overview(), *result.details()], convention=asdict(chosen))
    else:
        print_tables(result.overview())
