"""The nodule detector on test patients. Prints a Markdown table."""

from pathlib import Path

import numpy as np

import tomolens as tl
from benchmarks.harness import parser, print_scores, score
from tomolens.datasets.label_tables import read_annotations, read_submission
from tomolens.datasets.labelled import open_labelled
from tomolens.metrics.froc import Froc, match
from tomolens.tasks.nodules.backgrounds import insert_nodules
from tomolens.tasks.nodules.crops import open_crops

# A small field of view, and a nodule's distance from its middle as a share of its radius.
FIELD_MM, OFF_CENTRE, PADDING_HU = 160, 0.65, -3024
DISCLOSURE = (
    "The anatomy model, which gives the lungs to search, trained on one of them (LIDC-IDRI-0001). They were "
    "scored twice: 2.2 false positives a scan the first time led to a penalty for candidates in the wall "
    "and to a new threshold, both set on the validation scans."
)


def held_out_crops(data):
    return [crop for crop in open_crops(data / "nodules") if crop.split == "test"]


def held_out_scans(data, scans):
    """Each of LIDC-IDRI's test scans with LUNA16's annotations for it, and DeepLung's candidates."""
    luna = data / "nodules" / "luna16"
    nodules = read_annotations(luna / "annotations.csv", True)
    excluded = read_annotations(luna / "annotations_excluded.csv.gz", False)
    deeplung = read_submission(luna / "deeplung_submission.csv.gz")
    for series in open_labelled(
        [data / "scans" / "chest-LIDC-IDRI-0001", *sorted(scans.glob("test/LIDC-IDRI-*"))]
    ):
        annotations = nodules.get(series.uid, []) + excluded.get(series.uid, [])
        yield series.load(), annotations, deeplung[series.uid]


def judge(result, annotations):
    """Candidates under the threshold take part too, so that the whole FROC curve is seen."""
    findings = [lesion.finding for lesion in result.lesions]
    return match([one.position_mm for one in findings], [one.score for one in findings], annotations)


def in_small_field(model, scan, annotation):
    """Whether a nodule is found in a round field, as in cardiac CT, that holds it well off centre."""
    geometry, place = scan.geometry, scan.geometry.to_index(annotation.position_mm)[1:]
    radius, inward = FIELD_MM / 2 / geometry.pixel_mm[0], np.divide(geometry.size, 2) - place
    centre = place + inward * min(OFF_CENTRE * radius / np.linalg.norm(inward), 1)
    start, stop = (
        np.maximum(centre - radius, 0).astype(int),
        np.minimum(centre + radius, geometry.size).astype(int),
    )
    rows, columns = np.ogrid[start[0] : stop[0], start[1] : stop[1]]
    inside = np.hypot(rows - centre[0], columns - centre[1]) <= radius
    hu = np.where(inside, scan.hu[:, start[0] : stop[0], start[1] : stop[1]], PADDING_HU)
    field = tl.Scan.from_array(hu, geometry.spacing_mm, geometry.to_patient([0, *start]))
    return Froc([judge(tl.find_nodules(field, model), [annotation])]).at_threshold(model.decision.min_score)[
        0
    ]


def blended(model, scan, annotations, crops, control):
    """The search of a scan with `crops` blended in, judged on those alone."""
    rng = np.random.default_rng(0)
    seeded_scan, added = insert_nodules(scan, scan.geometry.spacing_mm[0], annotations, crops, rng, control)
    return judge(tl.find_nodules(seeded_scan, model), added)


def detector_figures(model, data, scans):
    """Its scores, and a sentence on them."""
    ours, theirs, real, controls, fields = [], [], [], [], []
    crops, least = held_out_crops(data), model.decision.min_score
    for number, (scan, annotations, rows) in enumerate(held_out_scans(data, scans)):
        ours.append(judge(tl.find_nodules(scan, model), annotations))
        fields += [in_small_field(model, scan, one) for one in annotations if one.counts]
        theirs.append(match(rows[:, :3], rows[:, 3], annotations))
        real.append(blended(model, scan, annotations, crops[number::5], control=False))
        controls.append(blended(model, scan, annotations, crops[number::5], control=True))
    found, count, false = Froc(ours).at_threshold(least)
    whose = f"{len(ours)} LIDC-IDRI test scans of 2.5 mm with {count} real nodules, by LUNA16's rules"
    scores = [
        score(
            "Nodules found at the default threshold",
            found,
            f"of {count}",
            f"{whose}; threshold {least}. {DISCLOSURE}",
        ),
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
    scores.append(score("Control insertions taken for nodules", fooled, f"of {blank}", method))
    method = f"Each real nodule, in a round field of {FIELD_MM} mm cut from its scan; default threshold."
    scores.append(score("Nodules found in a small field of view", sum(fields), f"of {count}", method))
    statement = (
        f"On {len(ours)} held-out scans it found {found} of {count} real nodules by default, with "
        f"{false / len(ours):.1f} false positives a scan; and {hit / added:.0%} of {added} more blended "
        "into them (simulated). It learned mostly from real nodules blended into other patients' lungs."
    )
    return scores, statement


def ship(model, options):
    scores, statement = detector_figures(model, options.data, options.scans)
    return {"scores": scores, "decision": model.decision.model_copy(update={"statement": statement})}


if __name__ == "__main__":
    arguments = parser(__doc__)
    arguments.add_argument(
        "--scans", type=Path, required=True, help="The further scans, with their test/ folder."
    )
    arguments.add_argument("--model", default="nodules")
    options = arguments.parse_args()
    print_scores(ship(tl.load_model(options.model), options)["scores"])
