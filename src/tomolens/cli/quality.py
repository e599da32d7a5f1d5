"""The commands that judge images: `compare`, `quality` and `reader-study`."""

import json
from dataclasses import asdict
from itertools import zip_longest
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from tomolens.cli.options import (
    Json,
    ModelName,
    OutFolder,
    Overwrite,
    name_scans,
    print_json,
    print_tables,
    results_folder,
    say,
    say_notes,
    staged_folder,
)

if TYPE_CHECKING:
    from tomolens.report.blocks import Table
    from tomolens.tasks.base import ImageJob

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
            "--slice",
            metavar="N",
            help="For the ROI, profile and pictures: its place in the stack, from 1.  [default: the middle]",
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

    It gives PSNR, SSIM, FSIM, RMSE, noise and its texture, ROI statistics and FWHM.
    """
    from tomolens.io.reading import open_scan
    from tomolens.metrics.conventions import choose_convention
    from tomolens.metrics.profiles import Line
    from tomolens.metrics.regions import Roi
    from tomolens.report.blocks import Text
    from tomolens.report.results import write_results
    from tomolens.studies.comparison import REFERENCE, Placement
    from tomolens.studies.comparison.finished import compare_scans

    chosen = choose_convention(convention, window)
    paths = name_scans(others, {REFERENCE: reference})
    if len(series or ()) > len(paths):
        raise typer.BadParameter(f"--series is given more often than there are scans ({len(paths)}).")
    placement = Placement(at, Roi(*roi) if roi else None, Line(*profile) if profile else None)
    stand_ins = _stand_ins(others, list(paths)[1:], "Scan")
    with results_folder(out, overwrite, paths.values()) as folder:
        scans = {name: open_scan(paths[name], which) for name, which in zip_longest(paths, series or ())}
        notes = [(name, note) for name, scan in scans.items() for note in scan.notes]
        result = compare_scans(scans.pop(REFERENCE), scans, chosen, placement)
        if folder:
            blocks = result.with_names(stand_ins).blocks()
            if notes:
                blocks.insert(
                    1, Text("Notes", [f"{stand_ins.get(name, name)}: {note}" for name, note in notes])
                )
            write_results(folder, "Comparison", blocks)
    say_notes(f"{name}: {note}" for name, note in notes)
    if out:
        _say_stand_ins(stand_ins)
    if as_json:
        say_notes(filter(None, [result.grid_note]))
        print_json(
            [*result.overview(), *result.details()], convention=asdict(chosen), conclusion=result.conclusion()
        )
    else:
        _print_results(result.conclusion(), result.overview())


@app.command()
def quality(
    model: ModelName = None,
    phantom: Annotated[
        list[str] | None,
        typer.Option(
            metavar="[NAME=]SCAN",
            help="Measure this scan of a real phantom, and again after any --model. May be repeated. NAME is "
            "its reconstruction.",
        ),
    ] = None,
    scan: Annotated[
        Path | None, typer.Option(metavar="INPUT", help="Also insert lesions into this scan's anatomy.")
    ] = None,
    out: OutFolder = None,
    like_dose: LikeDose = None,
    strength: Strength = None,
    dose: Annotated[
        list[float] | None,
        typer.Option(
            metavar="D",
            help="A fraction of full dose to simulate, or the dose of each --phantom in turn. May be "
            "repeated.  [default: 1, 0.5, 0.25, or the headers' doses]",
        ),
    ] = None,
    images: Annotated[
        int | None,
        typer.Option(metavar="N", help="Simulated images; more give narrower intervals.  [default: 64]"),
    ] = None,
    task: Annotated[
        tuple[float, float] | None,
        typer.Option(
            metavar="MM HU", help="With --phantom: the lesion's diameter and contrast.  [default: 5 10]"
        ),
    ] = None,
    regions: Annotated[
        Path | None,
        typer.Option(metavar="JSON", help="With --phantom: an edited regions.json, to measure there."),
    ] = None,
    series: Annotated[
        list[str] | None,
        typer.Option(metavar="S", help="Which scan of several in --scan, or in each --phantom in turn."),
    ] = None,
    overwrite: Overwrite = False,
    as_json: Json = False,
) -> None:
    """Measure image quality, and how far the dose can come down.

    It gives noise texture, resolution, HU accuracy and lesion detectability, of a model in a simulated
    phantom, or of your own scans of a phantom.
    """
    from tomolens.io.reading import open_scan
    from tomolens.models.loading import load_model
    from tomolens.report.cards import card_blocks
    from tomolens.report.results import write_results
    from tomolens.studies.quality.study import DOSES, IMAGES, measure_quality, name_of, process_of

    if phantom and (scan or images is not None):
        raise typer.BadParameter("--scan and --images are for the simulated phantom, not for --phantom.")
    if not phantom and (task or regions):
        raise typer.BadParameter("--task and --regions go with --phantom, which is not given.")
    if len(series or ()) > len(phantom or ([scan] if scan else ())):
        raise typer.BadParameter("--series chooses within --scan or each --phantom, and is given too often.")
    settings = model_settings(strength, like_dose)
    if phantom:
        job = process_of(load_model(model), **settings) if model or settings else None
        _measure_phantoms(phantom, series or [], job, dose or [], task, regions, out, overwrite, as_json)
        return
    chosen = load_model(model)
    job = process_of(chosen, **settings)
    with results_folder(out, overwrite, [scan] if scan else []) as folder:
        anatomy = open_scan(scan, series[0] if series else None) if scan else None
        result = measure_quality(
            job, name_of(job), anatomy, dose or DOSES, IMAGES if images is None else images
        )
        if folder:
            about = card_blocks(chosen.card) if chosen.card else []
            write_results(folder, f"Image quality: {result.name}", [*result.blocks(), *about])
    say_notes(result.notes)
    if as_json:
        tables = [*result.overview(), *result.details()]
        print_json(tables, model=chosen.identity, settings=job.settings(), conclusion=result.conclusion())
    else:
        _print_results(result.conclusion(), result.overview())


def _measure_phantoms(
    arguments: list[str],
    series: list[str],
    job: "ImageJob | None",
    doses: list[float],
    task: tuple[float, float] | None,
    regions: Path | None,
    out: Path | None,
    overwrite: bool,
    as_json: bool,
) -> None:
    from tomolens.io.reading import open_scan
    from tomolens.metrics.detectability import DiscTask
    from tomolens.report.results import write_results
    from tomolens.studies.quality.scanned import page
    from tomolens.studies.quality.scanned.regions import REGIONS_FILE, RegionsFile
    from tomolens.studies.quality.scanned.study import measure_phantoms
    from tomolens.studies.quality.study import name_of

    names, paths = zip(*map(_given_name, arguments), strict=True)
    given = RegionsFile.read(regions).for_scans(len(paths)) if regions else ()
    with results_folder(out, overwrite, [*paths, *filter(None, [regions])]) as folder:
        scans = [open_scan(path, which) for path, which in zip_longest(paths, series)]
        name, lesion = name_of(job) if job else "", DiscTask(*task or ())
        result = measure_phantoms(scans, job, name, names=names, doses=doses, regions=given, task=lesion)
        if folder:
            write_results(folder, "Image quality of a scanned phantom", page.blocks(result))
            RegionsFile(scans=[scan.regions for scan in result.scans]).write(folder / REGIONS_FILE)
    say_notes(result.notes())
    if as_json:
        about = {"model": job.models()[0].identity, "settings": job.settings()} if job else {}
        print(json.dumps(result.as_json() | about, indent=1, allow_nan=False))
    else:
        _print_results(result.conclusion(), page.overview(result))


def _given_name(argument: str) -> tuple[str, Path]:
    """The two parts of [NAME=]PATH. The first is empty if there is no name."""
    ((label, path),) = name_scans([argument], {}).items()
    return label if "=" in argument and argument.partition("=")[0].strip() == label else "", path


def _stand_ins(arguments: list[str], labels: list[str], word: str) -> dict[str, str]:
    """What the files call each scan that was given no name, since a path often holds a patient's."""
    stand_ins = {
        label: f"{word} {number}"
        for number, (argument, label) in enumerate(zip(arguments, labels, strict=True), 1)
        if not _given_name(argument)[0]
    }
    if taken := set(stand_ins.values()) & set(labels):
        raise typer.BadParameter(f"The name {taken.pop()} is also that of an unnamed scan. Choose another.")
    return stand_ins


def _say_stand_ins(stand_ins: dict[str, str]) -> None:
    say_notes(
        f"In the files, {label} is {name}. Write NAME=PATH to name it." for label, name in stand_ins.items()
    )


def _print_results(conclusion: list[str], tables: "list[Table]") -> None:
    print(*conclusion, sep="\n", end="\n\n")
    print_tables(tables)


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
    image: Annotated[
        list[int] | None,
        typer.Option(metavar="N", help="Use the slice that has this number in the viewer. May be repeated."),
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
    from tomolens.studies.reader_study.create import KEY_FILE, PAGE_FILE, create_study, places_of

    if (at or image) and slices:
        raise typer.BadParameter("Give --slices, or else --at or --image, not both.")
    paths = name_scans(methods, {})
    stand_ins = _stand_ins(methods, list(paths), "Method")
    with staged_folder(out, overwrite, [reference, *paths.values()]) as folder:
        original = open_scan(reference, series)
        scans = {stand_ins.get(name, name): open_scan(path) for name, path in paths.items()}
        chosen = [*(at or ()), *places_of(original, image or ())]
        key, notes = create_study(folder, original, scans, chosen or slices or _DEFAULT_SLICES, seed)
    _say_stand_ins(stand_ins)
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
    from tomolens.report.blocks import CONCLUSION, Table, Text
    from tomolens.report.results import write_results
    from tomolens.studies.reader_study.summary import score_study

    blocks = score_study(files, key)
    if out:
        with staged_folder(out, overwrite, [*files, *key]) as folder:
            write_results(folder, "Reader study", blocks)
    texts = {block.title: list(block.paragraphs) for block in blocks if isinstance(block, Text)}
    _print_results(texts.pop(CONCLUSION), [block for block in blocks if isinstance(block, Table)])
    say_notes(note for notes in texts.values() for note in notes)
