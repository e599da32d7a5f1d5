"""`train`, `evaluate`, `sweep` and `reproduce`."""

from dataclasses import asdict
from itertools import takewhile
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from tomolens.cli.comparing import ConventionName, Window
from tomolens.cli.console import say, say_notes
from tomolens.cli.options import Data, Json, Overwrite, Settings
from tomolens.cli.results import OutFolder, print_json, print_tables, results_folder
from tomolens.report.blocks import Table

if TYPE_CHECKING:
    from tomolens.studies.evaluate import Scoring
    from tomolens.studies.experiment import Experiment

app = typer.Typer()

Recipe = Annotated[str, typer.Argument(metavar="RECIPE", help="A method's name, or a TOML file.")]
Minutes = Annotated[float | None, typer.Option(help="Fit each run's whole schedule into this time.")]
Preset = Annotated[str | None, typer.Option(help="A named group of settings, such as small.")]
ExperimentFolder = Annotated[
    Path, typer.Option("--out", metavar="DIR", help="For the runs and the results. Run again to resume.")
]
Slices = Annotated[int | None, typer.Option(min=1, help="Score at most this many slices, evenly spread.")]
Repeats = Annotated[int, typer.Option(min=1, help="Time each method over this many runs.")]


@app.command()
def train(
    recipe: Recipe,
    data: Data,
    out: Annotated[Path, typer.Option(metavar="RUN", help="The run's folder. An unfinished run resumes.")],
    minutes: Minutes = None,
    from_scratch: Annotated[
        bool, typer.Option("--from-scratch", help="Start from fresh weights, not the shipped model's.")
    ] = False,
    preset: Preset = None,
    settings: Settings = None,
    overwrite: Overwrite = False,
) -> None:
    """Train a model on your own scans."""
    from tomolens import api
    from tomolens.training.recipe import parse_settings

    api.train(
        recipe,
        data,
        out,
        minutes=minutes,
        from_scratch=from_scratch,
        preset=preset,
        settings=parse_settings(settings),
        overwrite=overwrite,
    )
    print(out)


@app.command()
def evaluate(
    models: Annotated[list[str], typer.Argument(metavar="MODEL...", help="Methods' names or runs' folders.")],
    data: Data,
    out: OutFolder = None,
    split: Annotated[
        str | None,
        typer.Option(help="train, validation, test or all.  [default: patients no model has seen]"),
    ] = None,
    convention: ConventionName = None,
    window: Window = None,
    slices: Slices = None,
    repeats: Repeats = 1,
    settings: Annotated[
        list[str] | None,
        typer.Option("--set", metavar="data.KEY=VALUE", help="Change how inputs are simulated."),
    ] = None,
    overwrite: Overwrite = False,
    as_json: Json = False,
) -> None:
    """Score models on the same patients, with intervals and paired differences."""
    from tomolens.datasets.cohort import open_cohort
    from tomolens.report.results import write_results
    from tomolens.studies import evaluate as study
    from tomolens.training.recipe import parse_settings

    scoring = _scoring(convention, window, slices, repeats)
    loaded = study.labelled_models(models)
    inputs = study.input_settings(list(loaded.values()), parse_settings(settings))
    with results_folder(out, overwrite, data) as folder:
        cohort, notes = study.unseen(open_cohort(data), list(loaded.values()), split)
        notes += [caveat for model in loaded.values() for caveat in model.caveats]
        result = study.evaluate(loaded, cohort, scoring, inputs, notes)
        if folder:
            write_results(folder, "Evaluation", result.blocks())
    say_notes(result.notes)
    comparison = result.comparison
    if as_json:
        tables = [*comparison.overview(), *comparison.details()]
        print_json(tables, convention=asdict(comparison.convention), notes=result.notes)
    else:
        print_tables(comparison.overview())


@app.command()
def sweep(
    recipe: Recipe,
    data: Data,
    out: ExperimentFolder,
    vary: Annotated[
        list[str], typer.Option(metavar="KEY=A,B,C", help="The values to try. Repeat it to vary another key.")
    ],
    minutes: Minutes = None,
    preset: Preset = None,
    settings: Settings = None,
    convention: ConventionName = None,
    window: Window = None,
    slices: Slices = 50,
) -> None:
    """Train a recipe from fresh weights for each value of a setting, and plot the measures against it."""
    from tomolens.studies import sweep as study

    variations = dict(map(study.parse_variation, vary))
    scoring = _scoring(convention, window, slices, 1)
    experiment = _experiment(data, out, minutes, preset, settings)
    blocks = study.sweep(experiment, recipe, variations, scoring)
    experiment.finish("Sweep", blocks)
    print_tables([block for block in blocks if isinstance(block, Table)])


@app.command()
def reproduce(
    paper: Annotated[str, typer.Argument(metavar="PAPER", help="edge-multistage, srcnn or msrgan.")],
    data: Data,
    out: ExperimentFolder,
    preset: Annotated[str, typer.Option(help="small, or paper, which takes days on a CPU.")] = "small",
    minutes: Minutes = None,
    settings: Settings = None,
    slices: Slices = 500,
    repeats: Repeats = 1,
) -> None:
    """Run a paper's experiments, and make its tables and figures."""
    from tomolens.studies import papers

    papers.require_paper(paper)
    experiment = _experiment(data, out, minutes, preset, settings)
    blocks = papers.reproduce(paper, experiment, _scoring(None, None, slices, repeats))
    print_tables(list(takewhile(lambda block: isinstance(block, Table), blocks)))  # type: ignore[arg-type]
    say(f"All tables and figures: {out / 'report.html'}")


def _scoring(
    convention: str | None, window: tuple[float, float] | None, slices: int | None, repeats: int
) -> "Scoring":
    from tomolens.metrics.conventions import choose_convention
    from tomolens.studies.evaluate import Scoring

    return Scoring(choose_convention(convention, window) if convention or window else None, slices, repeats)


def _experiment(
    data: list[Path], out: Path, minutes: float | None, preset: str | None, settings: list[str] | None
) -> "Experiment":
    from tomolens.datasets.cohort import open_cohort
    from tomolens.io.output import require_apart
    from tomolens.studies.experiment import Experiment
    from tomolens.training.recipe import parse_settings, shorthands

    require_apart(out, data)
    return Experiment(open_cohort(data), out, shorthands(minutes, preset) | parse_settings(settings))
