"""A nodule patch classifier on the test candidates, and whether it reads the file format or the source."""

import time
from dataclasses import replace
from pathlib import Path

import numpy as np

import tomolens as tl
from benchmarks.harness import heading, parser, print_scores, row, score
from tomolens.datasets.patients import public_code
from tomolens.metrics.classes import MEASURES
from tomolens.tasks.nodules.classifier import patch_logits
from tomolens.tasks.nodules.classifier_training import PATCHES, classify, describe_counts
from tomolens.tasks.nodules.patch_examples import as_jpeg, examples_of

# The crops, which hold only nodules, reach about this far.
_CROP_MM = 15.0
_CANDIDATES = 150


def ship(model, options):
    result = classify(model, examples_of(held_out(model, options.data, "test")))
    statement = (
        "It judges one axial patch, and searches no scan. On LUNA16's candidates in test patients "
        f"({describe_counts(result)}) it had an accuracy of {result.value('Accuracy'):.1%}, a sensitivity of "
        f"{result.value('Sensitivity'):.1%} and an AUC of {result.value('AUC'):.3f}."
    )
    return {
        "scores": scores(result, "test"),
        "decision": model.decision.model_copy(update={"statement": statement}),
    }


def held_out(model, data, split):
    cohort = PATCHES.open(data / "nodules")
    if split == "validation":
        return [one for one in cohort if one.patient in model.card.validation_patients]
    chosen = [one for one in cohort if one.split == "test"]
    assert not {one.patient for one in chosen} & {*model.card.training_patients}
    return chosen


def scores(result, split):
    method = f"LUNA16's candidates: {describe_counts(result, f'{split} ')}"
    intervals = {measure: result.interval(measure) for measure in MEASURES}
    return [
        score(measure, value, "", f"{method}; 95% interval by patient {low:.3f} to {high:.3f}.")
        for measure, (value, low, high) in intervals.items()
    ]


def compare(model, what, examples, change):
    """A row for each class: its patches as they are, and changed."""
    changed = [(patient, replace(example, patch=change(example.patch))) for patient, example in examples]
    before, after = (classify(model, one) for one in (examples, changed))
    for name, own in (("nodules", before.positive), ("others", ~before.positive)):
        if own.any():
            first, second = before.log_odds[own], after.log_odds[own]
            row(
                f"{what}: {own.sum():,} {name}",
                f"called a nodule {np.mean(first >= 0):.1%}, then {np.mean(second >= 0):.1%}; "
                f"log odds move by {np.mean(second - first):+.2f} (SD {np.std(second - first):.2f})",
            )


def main():
    arguments = parser(__doc__)
    arguments.add_argument("--model", default="nodule-patches")
    arguments.add_argument("--scans", type=Path, required=True, help="Holds LIDC-IDRI's scans and XML.")
    arguments.add_argument("--split", choices=("test", "validation"), default="test")
    options = arguments.parse_args()
    model = tl.load_model(options.model, "nodule-patches")
    cohort = held_out(model, options.data, options.split)
    candidates, patients = examples_of(cohort), {one.patient for one in cohort}
    print_scores(scores(classify(model, candidates), options.split))

    folders = [*options.scans.glob("*/*"), *(options.data / "scans").iterdir()]
    folders = sorted(folder for folder in folders if public_code(folder.name) in patients)
    extras = [pair for pair in examples_of(cohort, extras=True) if pair[1].extra]
    print()
    heading(f"Shortcuts, in {options.split} patients")
    compare(
        model, f"Cut from {len(folders)} scans, then as JPEG", examples_of(PATCHES.open(folders)), as_jpeg
    )
    compare(model, "Slices and crops, then as JPEG", extras, as_jpeg)
    compare(model, "Candidates, then cropped", candidates, lambda one: one.frame(np.full((2, 2), _CROP_MM)))

    scan = tl.read(folders[0]).load()
    indices = np.random.default_rng(0).random((_CANDIDATES, 3)) * (np.array(scan.geometry.shape) - 1)
    started = time.process_time()
    patch_logits(model, scan, scan.geometry.to_patient(indices))
    row(f"Cutting and judging {_CANDIDATES} patches", f"{time.process_time() - started:.2f} s of CPU time")


if __name__ == "__main__":
    main()
