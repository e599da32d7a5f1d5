"""`tomolens quality`: the evidence that a physicist needs about a denoiser or an upscaler."""

from pathlib import Path
from typing import Annotated

import typer

from tomolens.cli.console import say_notes
from tomolens.cli.options import Json, ModelName, Overwrite, Series
from tomolens.cli.results import OutFolder, print_json, print_tables, results_folder

app = typer.Typer()


@app.command()
def quality(
    model: ModelName = None,
    scan: Annotated[
        Path | None, typer.Option(metavar="INPUT", help="Also insert lesions into this scan's anatomy.")
    ] = None,
    out: OutFolder = None,
    dose: Annotated[
        list[float] | None,
        typer.Option(metavar="D", help="A fraction of full dose. May be repeated.  [default: 1, 0.5, 0.25]"),
    ] = None,
    images: Annotated[
        int, typer.Option(metavar="N", help="Phantom images; more give narrower intervals.")
    ] = 64,
    series: Series = None,
    overwrite: Overwrite = False,
    as_json: Json = False,
) -> None:
    """Measure a model's image quality, as for a scanner.

    It gives noise texture, resolution, HU accuracy and lesion detectability.
    """
    from tomolens.io.reading import open_scan
    from tomolens.report.model import card_blocks
    from tomolens.report.results import write_results
    from tomolens.studies.quality.study import DOSES, measure_quality, process_of
    from tomolens.tasks.catalogue import load_model

    if series and not scan:
        raise typer.BadParameter("--series chooses within --scan, which is not given.")
    chosen = load_model(model)
    with results_folder(out, overwrite, [scan] if scan else []) as folder:
        anatomy = open_scan(scan, series) if scan else None
        result = measure_quality(process_of(chosen), chosen.name, anatomy, dose or DOSES, images)
        if folder:
            about = card_blocks(chosen.card) if chosen.card else []
            write_results(folder, f"Image quality: {chosen.name}", [*result.blocks(), *about])
    say_notes(result.notes)
    if as_json:
        print_json([*result.overview(), *result.details()], model=chosen.identity)
    else:
        print_tables(result.overview())
