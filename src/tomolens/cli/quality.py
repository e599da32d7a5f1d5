"""The commands that judge images: `compare`, `quality` and `reader-study`."""

from dataclasses import asdict
from itertools import zip_longest
from pathlib import Path
from typing import Annotated

import typer

from tomolens.cli.options import (
    Json,
    ModelName,
    OutFolder,
    Overwrite,
    Series,
    labelled,
    print_json,
    print_tables,
    results_folder,
    say,
    say_notes,
    staged_folder,
)

app = typer.Typer()

ConventionName = Annotated[
    str | None,
    typer.Option(
        "--convention",
        metavar="NAME",
        help="red-cnn (the default: -160..240 HU), ldct-benchmark (add -chest or -head), wide or srcnn.",
    ),
]
Window = Annotated[
    tuple[float, float] | None, typer.Option(metavar="LOW HIGH", help="Score within your own window, in HU.")
]
Strength = Annotated[
    float | None, typer.Option(metavar="0..1", help="Run the model at this strength, as its command does.")
]
LikeDose = Annotated[
    float | None, typer.Option(metavar="N", help="Run a denoiser for the noise of N times the dose.")
]


def model_settings(strength: float | None, like_dose: float | None) -> dict[str, float]:
    """Those that were given."""
    settings = {"strength": strength, "like_dose": like_dose}
    return {name: value for name, value in settings.items() if value is not None}


@app.command()
def compare(
    reference: Annotated[Path, typer.Argument(metavar="REFERENCE", help="The scan taken as the truth.")],
    others: Annotated[list[str], typer.Argument(metavar="[NAME=]OTHER...", help="The scans to judge.")],
    out: OutFolder = None,
    convention: ConventionName = None,
    window: Window = None,
    at: Annotated[
        int | None,
        typer.Option(
            "--slice", metavar="N", help="For the ROI, profile and pictures; from 1.  [default: the middle]"
        ),
    ] = None,
    roi: Annotated[
        tuple[int, int, int] | None,
        typer.Option(metavar="ROW COLUMN SIZE", help="A square's first pixel, from 0, and its side."),
    ] = None,
    profile: Annotated[
        tuple[float, float, float, float] | None,
        typer.Option(metavar="ROW COLUMN ROW COLUMN", help="The ends of a line across a peak."),
    ] = None,
    series: Annotated[
        list[str] | None,
        typer.Option(
            metavar="S", help="Which scan of several in REFERENCE. Repeat it for each OTHER in turn."
        ),
    ] = None,
    overwrite: Overwrite = False,
    as_json: Json = False,
) -> None:
    """Score scans against a reference.

    It gives PSNR, SSIM, FSIM, RMSE, ROI statistics and FWHM.
    """
    from tomolens.io.reading import open_scan
    from tomolens.metrics.conventions import choose_convention
    from tomolens.metrics.profiles import Line
    from tomolens.metrics.regions import Roi
    from tomolens.report.blocks import Text
    from tomolens.report.results import write_results
    from tomolens.studies.comparison import REFERENCE, Placement
    from tomolens.studies.comparison.engine import compare_scans

    chosen = choose_convention(convention, window)
    paths = labelled(others, {REFERENCE: reference})
    if len(series or ()) > len(paths):
        raise typer.BadParameter(f"--series is given more often than there are scans ({len(paths)}).")
    placement = Placement(at, Roi(*roi) if roi else None, Line(*profile) if profile else None)
    with results_folder(out, overwrite, paths.values()) as folder:
        scans = {name: open_scan(paths[name], which) for name, which in zip_longest(paths, series or ())}
        notes = [f"{name}: {note}" for name, scan in scans.items() for note in scan.notes]
        result = compare_scans(scans.pop(REFERENCE), scans, chosen, placement)
        if folder:
            write_results(
                folder, "Comparison", [*([Text("Notes", notes)] if notes else []), *result.blocks()]
            )
    say_notes(notes)
    if as_json:
        print_json([*result.overview(), *result.details()], convention=asdict(chosen))
    else:
        print_tables(result.overview())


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
    from tomolens.models.loading import load_model
    from tomolens.report.cards import card_blocks
    from tomolens.report.results import write_results
    from tomolens.studies.quality.study import DOSES, measure_quality, process_of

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


study = typer.Typer(help="Blinded reading of several methods' images.", no_args_is_help=True)
app.add_typer(study, name="reader-study")

_DEFAULT_SLICES = 10


@study.command()
def create(
    reference: Annotated[Path, typer.Argument(metavar="REFERENCE", help="The scan shown beside each image.")],
    methods: Annotated[
        list[str],
        typer.Argument(metavar="[NAME=]SCAN...", help="Two or more methods' outputs for that scan."),
    ],
    out: Annotated[
        Path, typer.Option(metavar="DIR", help="A folder to make, for the readers' page and the key.")
    ],
    slices: Annotated[
        int | None,
        typer.Option(
            min=1, metavar="N", help=f"How many slices, spread evenly.  [default: {_DEFAULT_SLICES}]"
        ),
    ] = None,
    at: Annotated[
        list[int] | None,
        typer.Option(
            min=1, metavar="N", help="Use this slice of the reference, counted from 1. May be repeated."
        ),
    ] = None,
    seed: Annotated[
        int | None, typer.Option(metavar="N", help="Fix the shuffled order.  [default: random]")
    ] = None,
    series: Annotated[
        str | None,
        typer.Option(metavar="S", help="Which scan, if REFERENCE holds several: see `tomolens info`."),
    ] = None,
    overwrite: Overwrite = False,
) -> None:
    """Make a page of images for readers to grade.

    The images are shuffled and unlabelled, and a key to them is to be kept from the readers.
    """
    from tomolens.io.reading import open_scan
    from tomolens.studies.reader_study.create import KEY_FILE, PAGE_FILE, create_study

    if at and slices:
        raise typer.BadParameter("Give --slices or --at, not both.")
    paths = labelled(methods, {})
    with staged_folder(out, overwrite, [reference, *paths.values()]) as folder:
        original = open_scan(reference, series)
        scans = {name: open_scan(path) for name, path in paths.items()}
        key, notes = create_study(folder, original, scans, at or slices or _DEFAULT_SLICES, seed)
    say_notes([*original.notes, *notes])
    say(f"Study {key.study} has {len(key.images)} images. Give readers the page, and keep the key from them.")
    print(f"Page: {out / PAGE_FILE}\nKey:  {out / KEY_FILE}")


@study.command()
def score(
    files: Annotated[
        list[Path], typer.Argument(metavar="SCORES...", help="The files that readers exported.")
    ],
    key: Annotated[
        list[Path],
        typer.Option(metavar="JSON", help="The study's key.json. Repeat it to pool several studies."),
    ],
    out: Annotated[
        Path | None, typer.Option(metavar="DIR", help="A folder to make, for the tables and report.html.")
    ] = None,
    overwrite: Overwrite = False,
) -> None:
    """Tabulate the grades, and the readers' agreement."""
    from tomolens.report.blocks import Table, Text
    from tomolens.report.results import write_results
    from tomolens.studies.reader_study.summary import score_study

    blocks = score_study(files, key)
    if out:
        with staged_folder(out, overwrite, [*files, *key]) as folder:
            write_results(folder, "Reader study", blocks)
    print_tables([block for block in blocks if isinstance(block, Table)])
    say_notes(note for block in blocks if isinstance(block, Text) for note in block.paragraphs)
