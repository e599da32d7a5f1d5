"""`train`, and with it the commands that judge what was trained."""

from pathlib import Path
from typing import Annotated

import typer

from tomolens.cli import evaluating, experiments
from tomolens.cli.console import say
from tomolens.cli.options import Data, Minutes, Overwrite, Preset, Recipe, Settings

app = typer.Typer()
app.add_typer(evaluating.app)
app.add_typer(experiments.app)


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
