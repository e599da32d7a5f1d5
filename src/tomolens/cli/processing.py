"""The commands that process one scan, and `demo` and `models`."""

import json
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from tomolens.cli.console import say, say_notes
from tomolens.cli.options import Input, Json, ModelName, Out, Overwrite, Series
from tomolens.cli.results import print_tables, staged_folder
from tomolens.core.errors import TomolensError

if TYPE_CHECKING:
    from tomolens.jobs import Job

app = typer.Typer()

NoReport = Annotated[bool, typer.Option("--no-report", help="Skip report.html.")]
FindingsOut = Annotated[
    Path, typer.Argument(metavar="OUT", help="A folder to make, or an image file for the mask alone.")
]
MinScore = Annotated[
    float | None,
    typer.Option(metavar="S", help="The least score to keep, from 0 to 1.  [default: the model's own]"),
]


@app.command()
def demo(
    out: Annotated[Path, typer.Argument(metavar="[OUT]", help="A folder to make.")] = Path("tomolens-demo"),
    overwrite: Overwrite = False,
) -> None:
    """Try all four tasks on built-in phantoms."""
    from tomolens.demo import TO_OPEN, run_demo

    with staged_folder(out, overwrite, []) as folder:
        run_demo(folder)
    for name in TO_OPEN:
        print(out / name)


@app.command()
def denoise(
    source: Input,
    out: Out,
    strength: Annotated[
        float,
        typer.Option(metavar="0..1", help="How much of the change to make. 0 keeps the input's values."),
    ] = 1.0,
    model: ModelName = None,
    series: Series = None,
    overwrite: Overwrite = False,
    no_report: NoReport = False,
) -> None:
    """Remove noise from a scan."""
    from tomolens.jobs import Denoise

    _run(Denoise(model, strength), source, out, series, overwrite, no_report)


@app.command()
def upscale(
    source: Input,
    out: Out,
    scale: Annotated[
        int | None,
        typer.Option(metavar="2|4", help="Multiply the rows and columns.  [default: 2, without --slice-mm]"),
    ] = None,
    slice_mm: Annotated[float | None, typer.Option(metavar="MM", help="Make slices this thin.")] = None,
    model: Annotated[
        list[str] | None,
        typer.Option(metavar="M", help="A method's name or a run's folder: one for pixels, one for slices."),
    ] = None,
    series: Series = None,
    overwrite: Overwrite = False,
    no_report: NoReport = False,
) -> None:
    """Make pixels smaller, slices thinner, or both."""
    from tomolens.jobs import Upscale

    _run(Upscale(tuple(model or ()), scale, slice_mm), source, out, series, overwrite, no_report)


@app.command()
def nodules(
    source: Input,
    out: FindingsOut,
    min_score: MinScore = None,
    model: ModelName = None,
    series: Series = None,
    overwrite: Overwrite = False,
    no_report: NoReport = False,
) -> None:
    """Find and outline lung nodules in a chest scan."""
    from tomolens.jobs import Nodules

    _run(Nodules(model, min_score), source, out, series, overwrite, no_report)


@app.command()
def bones(
    source: Input,
    out: FindingsOut,
    min_score: MinScore = None,
    model: ModelName = None,
    series: Series = None,
    overwrite: Overwrite = False,
    no_report: NoReport = False,
) -> None:
    """Find and outline lytic, sclerotic and mixed bone lesions."""
    from tomolens.jobs import Bones

    _run(Bones(model, min_score), source, out, series, overwrite, no_report)


@app.command()
def simulate(
    source: Input,
    out: Out,
    dose: Annotated[
        float, typer.Option(metavar="D", help="A fraction of the scan's own dose, from 0.01 to 1.")
    ] = 0.25,
    seed: Annotated[int, typer.Option(metavar="N", help="Another seed draws other noise.")] = 0,
    series: Series = None,
    overwrite: Overwrite = False,
    no_report: NoReport = False,
) -> None:
    """Add the noise that a scan would have at a lower dose."""
    from tomolens.jobs import Simulate

    _run(Simulate(dose, seed), source, out, series, overwrite, no_report)


@app.command()
def models(
    name: Annotated[
        str | None, typer.Argument(metavar="[MODEL]", help="Show only the card of this method or run.")
    ] = None,
    as_json: Json = False,
) -> None:
    """List every method, and the card of each shipped model."""
    from tomolens.models.registry import METHODS
    from tomolens.report.methods import card_as_markdown, cards_as_markdown, methods_table

    if name:
        from tomolens.tasks.catalogue import load_model

        if (card := load_model(name).card) is None:
            raise TomolensError(f"{name} has no card, since it is not trained. {METHODS[name].summary}.")
        print(card.model_dump_json(indent=1) if as_json else card_as_markdown(card))
    elif as_json:
        print(json.dumps([method.as_record() for method in METHODS.values()], indent=1))
    else:
        print_tables([methods_table()])
        print(f"\n{cards_as_markdown()}")


def _run(job: "Job", source: Path, out: Path, series: str | None, overwrite: bool, no_report: bool) -> None:
    from tomolens.io.names import expanded
    from tomolens.jobs import Search, run_job
    from tomolens.report.page import REPORT_FILE

    result = run_job(job, source, out, series, overwrite, not no_report)
    say_notes(result.notes)
    if isinstance(job, Search):
        print(result, flush=True)
    if not no_report and expanded(out).is_dir():
        say(f"To see the result, open {out / REPORT_FILE}")
    print(out)
