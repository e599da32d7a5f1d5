"""`sweep` and `reproduce`."""

from itertools import takewhile
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from tomolens.cli.comparing import ConventionName, Window
from tomolens.cli.console import say
from tomolens.cli.options import Data, Minutes, Preset, Recipe, Settings
from tomolens.cli.results import print_tables
from tomolens.cli.scoring import SLICES_HELP, Repeats, scoring_for
from tomolens.report.blocks import Table

if TYPE_CHECKING:
    from tomolens.studies.experiment import Experiment

app = typer.Typer()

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
    from tomolens.training.kits import kit_for

    require_apart(out, data)
    return Experiment(kit_for(task).open(data), out, settings)
