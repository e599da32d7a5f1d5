"""Runs each method on each case and scores it, holding only a few slices at a time."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import replace

import numpy as np

from tomolens.core.arrays import Hu
from tomolens.core.errors import TomolensError
from tomolens.core.parallel import ordered_map, thread_count, track
from tomolens.core.scan import Scan
from tomolens.datasets.cohort import Case
from tomolens.metrics.conventions import RED_CNN, Convention
from tomolens.metrics.fsim import fsim
from tomolens.metrics.image import psnr, rmse_hu, ssim
from tomolens.studies.comparison.closeup import REFERENCE, Closeup, Placement
from tomolens.studies.comparison.results import Comparison, SliceId
from tomolens.studies.comparison.texture import FlatTissue
from tomolens.studies.comparison.timing import Stopwatch

_SCORES = {"psnr": psnr, "ssim": ssim, "fsim": fsim, "rmse_hu": rmse_hu}


Method = Callable[[Case], Scan]


def compare_methods(
    cases: Sequence[Case],
    methods: Mapping[str, Method],
    convention: Convention = RED_CNN,
    placement: Placement | None = None,
    repeats: int = 1,
) -> Comparison:
    """Score every slice of every method's output, which must lie on the reference's grid.

    Args:
        placement: The slice, ROI and profile line, the same in every case.
        repeats: Each method is timed over this many runs, after one slice of warm-up. With 0 nothing
            is timed, and slices are computed in parallel.
    """
    if not cases or not methods or REFERENCE in methods or repeats < 0:
        raise TomolensError(
            f"A comparison needs a case, a method (none named {REFERENCE!r}), and 0 or more repeats."
        )
    closeups = [Closeup.choose(case.reference, placement or Placement()) for case in cases]
    tissues = [FlatTissue.choose(case.reference) for case in cases]
    pictured = len(cases) // 2
    slices = [SliceId(case.patient, case.name, at + 1) for case in cases for at in range(len(case.reference))]
    records: dict[str, list[dict[str, float]]] = {REFERENCE: []}
    pictures: dict[str, Hu] = {}
    for number, (case, closeup) in enumerate(zip(cases, closeups, strict=True)):
        hu = case.reference.slice(closeup.index)
        records[REFERENCE].append(closeup.measure(hu))
        records[REFERENCE] += [
            tissues[number].measure(at, case.reference.slice(at)) for at in tissues[number].corners
        ]
        if number == pictured:
            pictures[REFERENCE] = hu

    for name, method in methods.items():
        records[name] = []
        if repeats:
            method(cases[0]).slice(0)
        stream = (
            (number, *result)
            for number, case in enumerate(cases)
            for result in _scored(case, name, method, convention, repeats)
        )
        for number, index, hu, scores in track(stream, f"Scoring {name}", len(slices)):
            scores |= tissues[number].measure(index, hu)
            if index == closeups[number].index:
                scores |= closeups[number].measure(hu)
                if number == pictured:
                    pictures[name] = hu.copy()
            records[name].append(scores)

    values = {
        name: {key: np.array([row[key] for row in rows if key in row]) for key in set().union(*rows)}
        for name, rows in records.items()
    }
    looked_at = [
        (SliceId(c.patient, c.name, up.index + 1), up) for c, up in zip(cases, closeups, strict=True)
    ]
    return Comparison(convention, repeats, slices, values, looked_at, pictured, pictures)


def _scored(
    case: Case, name: str, method: Method, convention: Convention, repeats: int
) -> Iterator[tuple[int, Hu, dict[str, float]]]:
    """Each slice's index, values and scores. The last also carries the seconds that the case took."""
    watch, count = Stopwatch(), len(case.reference)

    def run() -> Scan:
        output = watch.time_call(method, replace(case, input=watch.excusing(case.input)) if repeats else case)
        if output.geometry.shape != case.reference.geometry.shape:
            raise TomolensError(
                f"{name} gives shape {output.geometry.shape} for {case.name}, "
                f"whose reference has {case.reference.geometry.shape}."
            )
        return output

    for _ in range(repeats - 1):
        output = run()
        for index in range(count):
            watch.time_call(output.slice, index)
    output = run()
    computed: dict[int, Hu] = {}

    def score(index: int) -> tuple[int, Hu, dict[str, float]]:
        hu, reference = computed.pop(index) if repeats else output.slice(index), case.reference.slice(index)
        if not np.isfinite(hu).all():
            raise TomolensError(f"{name} gives values that are not numbers in slice {index + 1}.")
        scores = {key: measure(reference, hu, convention) for key, measure in _SCORES.items()}
        if repeats and index == count - 1:
            scores["seconds"] = watch.seconds / repeats
        return index, hu, scores

    # A timed method has the machine to itself, so it takes turns with the scoring.
    step = 2 * thread_count() if repeats else count
    for start in range(0, count, step):
        batch = range(start, min(start + step, count))
        if repeats:
            computed.update({index: watch.time_call(output.slice, index) for index in batch})
        yield from ordered_map(score, batch)
