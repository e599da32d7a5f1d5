"""`train`, `sweep` and `reproduce`."""

from pathlib import Path
from typing import Annotated, Any

import typer

from tomolens.cli.options import Data, Overwrite, Settings

app = typer.Typer()

Recipe = Annotated[str, typer.Argument(metavar="RECIPE", help="A method's name, or a TOML file.")]
Minutes = Annotated[float | None, typer.Option(help="Fit each run's whole schedule into this time.")]
Preset = Annotated[str | None, typer.Option(help="A named group of settings, such as small.")]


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
