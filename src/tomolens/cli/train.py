"""The commands that train and score models: `train`, `evaluate`, `sweep` and `reproduce`."""

from itertools import takewhile
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from tomolens.cli.options import (
    Data,
    Json,
    Minutes,
    OutFolder,
    Overwrite,
    Preset,
    Recipe,
    Settings,
    print_json,
    print_tables,
    results_folder,
    say,
    say_notes,
)
from tomolens.cli.quality import ConventionName, LikeDose, Strength, Window, model_settings
from tomolens.report.blocks import Table

if TYPE_CHECKING:
    from tomolens.studies.experiment import Experiment
    from tomolens.studies.image_scores import Scoring

SLICES_HELP = "Score at most this many slices, evenly spread."
Repeats = Annotated[
    int | None, typer.Option(min=1, metavar="N", help="Time each method over this many runs.  [default: 1]")
]


def scoring_for(
    task: str,
    convention: str | None = None,
    window: tuple[float, float] | None = None,
    slices: int | None = None,
    repeats: int | None = None,
    inputs: list[str] | None = None,
    usual_slices: int | None = None,
    strength: float | None = None,
    like_dose: float | None = None,
) -> "Scoring":
    """Refuses each of these options for a task whose results are not images."""
    from tomolens.core.errors import TomolensError
    from tomolens.metrics.conventions import choose_convention
    from tomolens.studies.image_scores import Scoring, makes_images

    given = {
        "--convention": convention,
        "--window": window,
        "--slices": slices,
        "--repeats": repeats,
        "--set": inputs,
        "--strength": strength is not None,
        "--like-dose": like_dose is not None,
    }
    if not makes_images(task) and (options := [option for option, value in given.items() if value]):
        raise TomolensError(f"{options[0]} is for denoisers and upscalers, and does not apply to {task}.")
    chosen = choose_convention(convention, window) if convention or window else None
    return Scoring(chosen, slices or usual_slices, repeats or 1, model_settings(strength, like_dose))


app = typer.Typer()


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
    """Train or fine-tune a model on your own scans.

    It needs the train extra. What it makes runs without it, as `--model RUN`.
    """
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
    say(f"To use it, pass --model {out}. To compare it with another, give both to `tomolens evaluate`.")
    print(out)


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
    strength: Strength = None,
    like_dose: LikeDose = None,
    overwrite: Overwrite = False,
    as_json: Json = False,
) -> None:
    """Score and compare models on the same patients.

    It gives intervals and paired differences, and needs no extra.
    """
    from tomolens.studies import evaluation
    from tomolens.training.recipe import parse_settings

    methods = evaluation.named_methods(models)
    task = evaluation.task_of(methods)
    scoring = scoring_for(task, convention, window, slices, repeats, settings, None, strength, like_dose)
    with results_folder(out, overwrite, data) as folder:
        result = evaluation.assess(methods, data, split, scoring, parse_settings(settings))
        if folder:
            result.write(folder)
    say_notes(result.notes)
    if as_json:
        print_json([*result.overview, *result.details], **result.settings, notes=result.notes)
    else:
        print_tables(result.overview)


ExperimentFolder = Annotated[
    Path, typer.Option("--out", metavar="DIR", help="For the runs and the results. Run again to resume.")
]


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
    slices: Annotated[
        int | None, typer.Option(min=1, metavar="N", help=f"{SLICES_HELP}  [default: 50]")
    ] = None,
) -> None:
    """Train for each value of a setting, and plot the scores.

    Each run starts from fresh weights. It needs the train extra.
    """
    from tomolens.studies import sweep as study
    from tomolens.training.recipe import load_recipe, parse_settings, shorthands

    variations = dict(map(study.parse_variation, vary))
    changes = shorthands(minutes, preset) | parse_settings(settings)
    task = load_recipe(recipe, changes).task
    scoring = scoring_for(task, convention, window, slices, usual_slices=50)
    experiment = _experiment(task, data, out, changes)
    blocks = study.sweep(experiment, recipe, variations, scoring)
    experiment.finish("Sweep", blocks)
    print_tables([block for block in blocks if isinstance(block, Table)])


@app.command()
def reproduce(
    paper: Annotated[
        str, typer.Argument(metavar="PAPER", help="edge-multistage, srcnn, msrgan, nodule-cnn or bone-fcn.")
    ],
    data: Data,
    out: ExperimentFolder,
    preset: Annotated[
        str, typer.Option(metavar="NAME", help="small, or paper, which takes days on a CPU.")
    ] = "small",
    minutes: Minutes = None,
    settings: Settings = None,
    slices: Annotated[
        int | None, typer.Option(min=1, metavar="N", help=f"{SLICES_HELP}  [default: 500]")
    ] = None,
    repeats: Repeats = None,
) -> None:
    """Run a paper's experiments, and make its tables and figures.

    It needs the train extra.
    """
    from tomolens.models.registry import METHODS
    from tomolens.studies import papers
    from tomolens.training.recipe import parse_settings, shorthands

    papers.require_paper(paper)
    task = METHODS[paper].task
    scoring = scoring_for(task, slices=slices, repeats=repeats, usual_slices=500)
    experiment = _experiment(task, data, out, shorthands(minutes, preset) | parse_settings(settings))
    blocks = papers.reproduce(paper, experiment, scoring)
    print_tables(list(takewhile(lambda block: isinstance(block, Table), blocks)))  # type: ignore[arg-type]
    say(f"All tables and figures: {out / 'report.html'}")


def _experiment(task: str, data: list[Path], out: Path, settings: dict[str, Any]) -> "Experiment":
    from tomolens.io.output import require_apart
    from tomolens.studies.experiment import Experiment
    from tomolens.tasks import task_data_for

    require_apart(out, data)
    return Experiment(task_data_for(task).open(data), out, settings)
