"""The commands that process one scan, made from the task table, and `demo` and `models`."""

import inspect
import json
from collections.abc import Callable
from pathlib import Path
from typing import Annotated, Any, get_args, get_origin

import typer

from tomolens.cli.options import (
    Input,
    Json,
    NoReport,
    Out,
    Overwrite,
    Series,
    print_tables,
    say,
    say_notes,
    staged_folder,
)
from tomolens.core.errors import TomolensError
from tomolens.tasks.base import FindingsJob, ImageJob, Job, Task

app = typer.Typer()

Label = Annotated[
    str | None, typer.Option(metavar="TEXT", help="Your own name for the scan, for the report.")
]
MaskOut = Annotated[
    Path, typer.Argument(metavar="OUT", help="A folder to make, or an image file for the mask alone.")
]


def task_command(task: Task) -> Callable[..., None]:
    """A function whose signature has each field of the task's job as an option, as Typer wants it."""

    def command(
        source: Input,
        out: Out,
        series: Series = None,
        overwrite: Overwrite = False,
        no_report: NoReport = False,
        label: Label = None,
        **settings: Any,
    ) -> None:
        given = {
            name: tuple(one) if isinstance(one, list) else one
            for name, one in settings.items()
            if one is not None
        }
        _run(task.job(**given), source, out, series, overwrite, no_report, label or "")

    source, out, *common, _ = inspect.signature(command).parameters.values()
    if not issubclass(task.job, ImageJob):
        out = out.replace(annotation=MaskOut)
    own = []
    for name, (kind, option) in task.job.options().items():
        default = getattr(task.job, name)
        if get_origin(kind) is tuple:
            kind, default = list[get_args(kind)[0]] | None, None  # type: ignore[misc]
        shown = typer.Option(f"--{name.replace('_', '-')}", metavar=option.metavar or None, help=option.help)
        own.append(source.replace(name=name, default=default, annotation=Annotated[kind, shown]))
    command.__signature__ = inspect.Signature([source, out, *own, *common])  # type: ignore[attr-defined]
    command.__annotations__, command.__doc__ = {}, task.job.__doc__
    return command


def _run(
    job: Job, source: Path, out: Path, series: str | None, overwrite: bool, no_report: bool, label: str
) -> None:
    from tomolens.io.names import expand_path
    from tomolens.report.page import REPORT_FILE
    from tomolens.service.jobs import run_job

    result = run_job(job, source, out, series, overwrite, not no_report, label)
    say_notes(result.notes)
    if isinstance(job, FindingsJob):
        print(result, flush=True)
    if (expand_path(out) / REPORT_FILE).is_file():
        say(f"To see the result, open {out / REPORT_FILE}, or run: tomolens view {source} {out}")
    print(out)


@app.command()
def demo(
    out: Annotated[Path, typer.Argument(metavar="[OUT]", help="A folder to make.")] = Path("tomolens-demo"),
    overwrite: Overwrite = False,
) -> None:
    """Try the tasks on built-in phantoms."""
    from tomolens.service.demo import TO_OPEN, run_demo

    with staged_folder(out, overwrite, []) as folder:
        run_demo(folder)
    for name in TO_OPEN:
        print(out / name)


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
        from tomolens.models.loading import load_model

        if (card := load_model(name).card) is None:
            raise TomolensError(f"{name} has no card, since it is not trained. {METHODS[name].summary}.")
        print(card.model_dump_json(indent=1) if as_json else card_as_markdown(card))
    elif as_json:
        print(json.dumps([method.as_record() for method in METHODS.values()], indent=1))
    else:
        print_tables([methods_table()])
        print(f"\n{cards_as_markdown()}")
