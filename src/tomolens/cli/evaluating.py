"""`evaluate`."""

from typing import Annotated

import typer

from tomolens.cli.comparing import ConventionName, Window
from tomolens.cli.console import say_notes
from tomolens.cli.options import Data, Json, Overwrite
from tomolens.cli.results import OutFolder, print_json, print_tables, results_folder
from tomolens.cli.scoring import SLICES_HELP, Repeats, scoring_for

app = typer.Typer()


@app.command()
def evaluate(
    models: Annotated[
        list[str],
        typer.Argument(
            metavar="MODEL...", help="Methods' names, runs' folders, or LUNA16 submissions (CSV)."
        ),
    ],
    data: Data,
    out: OutFolder = None,
    split: Annotated[
        str | None,
        typer.Option(
            metavar="NAME", help="train, validation, test or all.  [default: patients no model has seen]"
        ),
    ] = None,
    convention: ConventionName = None,
    window: Window = None,
    slices: Annotated[int | None, typer.Option(min=1, metavar="N", help=SLICES_HELP)] = None,
    repeats: Repeats = None,
    settings: Annotated[
        list[str] | None,
        typer.Option("--set", metavar="data.KEY=VALUE", help="Change how inputs are simulated."),
    ] = None,
    overwrite: Overwrite = False,
    as_json: Json = False,
) -> None:
    """Score and compare models on the same patients.

    It gives intervals and paired differences, and needs no extra.
    """
    from tomolens.studies import assessment
    from tomolens.training.recipe import parse_settings

    entrants = assessment.named_entrants(models)
    scoring = scoring_for(assessment.task_of(entrants), convention, window, slices, repeats, settings)
    with results_folder(out, overwrite, data) as folder:
        result = assessment.assess(entrants, data, split, scoring, parse_settings(settings))
        if folder:
            result.write(folder)
    say_notes(result.notes)
    if as_json:
        print_json([*result.overview, *result.details], **result.settings, notes=result.notes)
    else:
        print_tables(result.overview)
