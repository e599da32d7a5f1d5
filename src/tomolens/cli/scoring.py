"""The options that say how images are scored, which `evaluate`, `sweep` and `reproduce` share."""

from typing import TYPE_CHECKING, Annotated

import typer

if TYPE_CHECKING:
    from tomolens.studies.evaluate import Scoring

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
) -> "Scoring":
    """Refuses each of these options for a task whose results are not images."""
    from tomolens.core.errors import TomolensError
    from tomolens.metrics.conventions import choose_convention
    from tomolens.studies.evaluate import Scoring, makes_images

    given = {
        "--convention": convention,
        "--window": window,
        "--slices": slices,
        "--repeats": repeats,
        "--set": inputs,
    }
    if not makes_images(task) and (options := [option for option, value in given.items() if value]):
        raise TomolensError(f"{options[0]} is for denoisers and upscalers, and does not apply to {task}.")
    chosen = choose_convention(convention, window) if convention or window else None
    return Scoring(chosen, slices or usual_slices, repeats or 1)
