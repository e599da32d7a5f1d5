"""Make the readers' page and, apart from it, the key."""

import hashlib
import json
import random
import secrets
from collections.abc import Mapping, Sequence
from pathlib import Path

from tomolens.core.arrays import spread
from tomolens.core.errors import TomolensError
from tomolens.core.parallel import track
from tomolens.core.scan import Scan
from tomolens.report.page import asset, script_of, write_page
from tomolens.report.planes import MAX_SIDE, grid_record, packed_slice
from tomolens.studies.reader_study.images import covered_slices, on_one_grid
from tomolens.studies.reader_study.key import CRITERIA, GRADES, Image, Key

PAGE_FILE = Path("for-readers", "reading.html")
KEY_FILE = Path("keep-private", "key.json")
MAX_IMAGES = 300
_ASSETS = Path(__file__).parent / "assets"


def create_study(
    folder: Path,
    reference: Scan,
    methods: Mapping[str, Scan],
    slices: int | Sequence[int] = 10,
    seed: int | None = None,
) -> tuple[Key, list[str]]:
    """Write `PAGE_FILE` and `KEY_FILE` under `folder`; return the key, and notes for the organiser.

    Args:
        reference: Shown, labelled, beside each image, to judge whether pathology is unchanged.
        methods: Each method's output for the same scan, by name.
        slices: How many slices to spread through the scan, or their numbers in the reference, from 1.
        seed: Fixes the order. By default it is drawn at random, so that no reader can work the order out.
    """
    if len(methods) < 2:
        raise TomolensError("A blinded reading needs at least two methods, as well as the reference.")
    matches = {
        name: covered_slices(reference.geometry, scan.geometry, name) for name, scan in methods.items()
    }
    chosen = _chosen_slices(len(reference), matches, slices)
    if (count := len(chosen) * len(methods)) > MAX_IMAGES:
        raise TomolensError(
            f"That makes {count} images, and a study holds up to {MAX_IMAGES}. Use fewer slices."
        )

    references: dict[int, object] = {}
    pictures: dict[tuple[str, int], object] = {}
    for index in track(chosen, "Prepare", len(chosen)):
        indices = [index, *(match[index] for match in matches.values())]
        images, grid = on_one_grid([reference, *methods.values()], indices)
        references[index], *others = (packed_slice(hu, grid, 0) for hu in images)
        pictures |= {(name, index): picture for name, picture in zip(methods, others, strict=True)}

    seed = secrets.randbits(52) if seed is None else seed
    order = random.Random(seed).sample(list(pictures), len(pictures))
    shown = [{"picture": pictures[item], "reference": chosen.index(item[1])} for item in order]
    # It starts with a letter, since spreadsheets would read some hexadecimal codes as numbers.
    study = "s" + hashlib.sha256(json.dumps([seed, order, shown]).encode()).hexdigest()[:10]
    images_by_number = {at: Image(method=name, slice=index + 1) for at, (name, index) in enumerate(order, 1)}
    key = Key(study=study, seed=seed, methods=list(methods), images=images_by_number)
    data = {"study": study, "references": [*references.values()], "images": shown}
    for path in (PAGE_FILE, KEY_FILE):
        (folder / path).parent.mkdir(parents=True, exist_ok=True)
    _write_reading_page(folder / PAGE_FILE, data)
    (folder / KEY_FILE).write_text(key.model_dump_json(indent=1), encoding="utf-8")

    scans = {"The reference": reference, **methods}
    notes = [
        f"{name} is interpolated (cubic) to the finest grid, so that its pixel size gives nothing away."
        for name, scan in scans.items()
        if max(scan.geometry.pixel_mm) > 1.001 * max(grid.pixel_mm)
    ]
    if max(grid.size) > MAX_SIDE:
        notes.append(f"Every image is averaged down to at most {MAX_SIDE} pixels a side.")
    if isinstance(slices, int) and len(chosen) < slices:
        notes.append(f"The scans share only {len(chosen)} of the {slices} slices asked for.")
    return key, notes


def places_of(reference: Scan, numbers: Sequence[int]) -> list[int]:
    """The places in the scan, from 1, of the slices that the viewer shows under these numbers."""
    shown = grid_record(reference)["numbers"]
    if numbers and shown["axis"]:
        raise TomolensError("The reference's file does not hold axial slices, so choose them with `at`.")
    if unknown := [number for number in numbers if number not in shown["values"]]:
        span = f"{min(shown['values'])} to {max(shown['values'])}"
        raise TomolensError(f"The reference has no slice numbered {unknown[0]}: its numbers run from {span}.")
    return [shown["values"].index(number) + 1 for number in numbers]


def _chosen_slices(
    length: int, matches: Mapping[str, Mapping[int, int]], slices: int | Sequence[int]
) -> list[int]:
    if isinstance(slices, int):
        shared = [index for index in range(length) if all(index in match for match in matches.values())]
        if not shared:
            raise TomolensError("No slice of the reference is covered by every method.")
        chosen = spread(shared, slices)
    else:
        chosen = sorted({number - 1 for number in slices})
    if not chosen:
        raise TomolensError("A study needs at least one slice.")
    for index in chosen:
        if not 0 <= index < length:
            raise TomolensError(f"There is no slice {index + 1}: the reference's run from 1 to {length}.")
        if lacking := [name for name, match in matches.items() if index not in match]:
            raise TomolensError(f"{lacking[0]} does not cover the reference's slice {index + 1}.")
    return chosen


def _write_reading_page(path: Path, data: Mapping[str, object]) -> None:
    write_page(
        path,
        "Blinded reading",
        asset("reading.html", _ASSETS),
        style=asset("viewer.css") + asset("reading.css", _ASSETS),
        script=script_of(_ASSETS / "reading.js"),
        data={**data, "criteria": CRITERIA, "grades": GRADES},
    )
