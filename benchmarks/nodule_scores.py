"""The nodule detector and the outliner on test patients. Prints a Markdown table."""

from pathlib import Path

import numpy as np

import tomolens as tl
from benchmarks.harness import parser, print_scores, score
from tomolens.core.regions import Region
from tomolens.datasets.label_tables import read_annotations, read_submission
from tomolens.datasets.labelled import open_labelled
from tomolens.metrics.froc import Froc, match
from tomolens.tasks.nodules.backgrounds import insert_nodules
from tomolens.tasks.nodules.crops import open_crops
from tomolens.tasks.nodules.outliner_training import outline_scores
from tomolens.tasks.nodules.types import GROUND_GLASS, PART_SOLID, SOLID, type_of

TYPES = {1: GROUND_GLASS, 2: GROUND_GLASS, 3: PART_SOLID, 4: SOLID, 5: SOLID}


def held_out_crops(data):
    return [crop for crop in open_crops(data / "nodules") if crop.split == "test"]


def held_out_scans(data, scans):
    """Each test scan with LUNA16's marks for it, and DeepLung's candidates."""
    luna = data / "nodules" / "luna16"
    nodules = read_annotations(luna / "annotations.csv", True)
    excluded = read_annotations(luna / "annotations_excluded.csv.gz", False)
    deeplung = read_submission(luna / "deeplung_submission.csv.gz")
    for series in open_labelled([data / "scans" / "chest-LIDC-IDRI-0001", scans / "test"]):
        annotations = nodules.get(series.uid, []) + excluded.get(series.uid, [])
        yield series.loaded(), annotations, deeplung[series.uid]


def judged(model, scan, annotations, min_score=0.0):
    findings = tl.find_nodules(scan, model, min_score).findings
    return match([one.position_mm for one in findings], [one.score for one in findings], annotations)


def blended(model, scan, annotations, crops, control):
    """The search of a scan with `crops` blended in, judged on those alone."""
    rng = np.random.default_rng(0)
    seeded_scan, added = insert_nodules(scan, scan.geometry.spacing_mm[0], annotations, crops, rng, control)
    return judged(model, seeded_scan, added, model.decision.min_score)


def detector_figures(model, data, scans):
    """Its scores, and a sentence on them."""
    ours, theirs, real, controls = [], [], [], []
    crops, least = held_out_crops(data), model.decision.min_score
    for number, (scan, annotations, rows) in enumerate(held_out_scans(data, scans)):
        ours.append(judged(model, scan, annotations))
        theirs.append(match(rows[:, :3], rows[:, 3], annotations))
        real.append(blended(model, scan, annotations, crops[number::5], control=False))
        controls.append(blended(model, scan, annotations, crops[number::5], control=True))
    found, count, false = Froc(ours).at_threshold(least)
    whose = f"{len(ours)} LIDC-IDRI test scans of 2.5 mm with {count} real nodules, by LUNA16's rules"
    scores = [
        score("Nodules found at the default threshold", found, f"of {count}", f"{whose}; threshold {least}."),
        score("False positives a scan at the default threshold", false / len(ours), "", f"{whose}."),
    ]
    for name, froc in (("", Froc(ours)), ("DeepLung's submission: ", Froc(theirs))):
        cpm, low, high = froc.cpm_interval()
        at_four = round(froc.sensitivity_at(4) * count)
        scores.append(
            score(f"{name}Nodules found at 4 false positives a scan", at_four, f"of {count}", f"{whose}.")
        )
        scores.append(score(f"{name}CPM", cpm, "", f"{whose}; 95% interval by scan {low:.2f} to {high:.2f}."))
    (hit, added, _), (fooled, blank, _) = Froc(real).at_threshold(least), Froc(controls).at_threshold(least)
    method = (
        f"Simulated: {added} real nodules of test patients, blended into the test scans; default threshold."
    )
    scores.append(score("Blended nodules found", 100 * hit / added, "%", method))
    method = "Simulated: the same blends with the nodule left out, so that only a seam could show."
    scores.append(score("Blends with no nodule that were marked", fooled, f"of {blank}", method))
    statement = (
        f"On {len(ours)} held-out scans it found {found} of {count} real nodules by default, with "
        f"{false / len(ours):.1f} false positives a scan; and {hit / added:.0%} of {added} more blended "
        "into them (simulated). It learned mostly from real nodules blended into other patients' lungs."
    )
    return scores, statement


def outliner_figures(model, data):
    crops = held_out_crops(data)
    scores = [
        score(one.name, one.value, one.unit, one.method) for one in outline_scores(model, crops, "test ")
    ]
    pairs = [(TYPES[crop.texture], type_of(crop.scan, Region.around(crop.mask))) for crop in crops]
    method = "Test crops within the readers' outlines, against their texture rating (1-2, 3, 4-5)."
    for name in (SOLID, PART_SOLID, GROUND_GLASS):
        given = [given for rated, given in pairs if rated == name]
        scores.append(score(f"Called {name} when rated so", given.count(name), f"of {len(given)}", method))
    return scores


def ship(model, options):
    if model.task == "nodule-outline":
        return {"scores": outliner_figures(model, options.data)}
    scores, statement = detector_figures(model, options.data, options.scans)
    return {"scores": scores, "decision": model.decision.model_copy(update={"statement": statement})}


if __name__ == "__main__":
    arguments = parser(__doc__)
    arguments.add_argument(
        "--scans", type=Path, required=True, help="The further scans, with their test/ folder."
    )
    arguments.add_argument("--model", default="nodules", help="A detector or an outliner.")
    options = arguments.parse_args()
    print_scores(ship(tl.load_model(options.model), options)["scores"])
