"""Whether nodule findings hold after a simulated lower dose, and after denoising that. Prints Markdown."""

import argparse
from pathlib import Path

import numpy as np

import tomolens as tl
from benchmarks.nodule_scores import held_out_scans
from tomolens.core.regions import Annotation
from tomolens.metrics.froc import match
from tomolens.report.blocks import Table
from tomolens.report.tables import markdown_section

ORIGINAL = "As acquired"
SURE = 0.5


def searches(scan, dose, model):
    """The findings at the default threshold, for each version of the scan."""
    low = tl.simulate_dose(scan, dose)
    versions = {ORIGINAL: scan, f"Simulated {dose:g} dose": low, "Then denoised": tl.denoise(low)}
    return {name: tl.find_nodules(version, model).findings for name, version in versions.items()}


def judged(findings, annotations):
    return match([one.position_mm for one in findings], [one.score for one in findings], annotations)


def paired(before, after):
    """Each earlier finding with the later one that lies within its radius, or None; and the new ones."""
    outcome = judged(after, [Annotation(one.position_mm, one.diameter_mm) for one in before])
    pairs = [(one, after[at] if at >= 0 else None) for one, at in zip(before, outcome.hit_by, strict=True)]
    return pairs, [one for one, verdict in zip(after, outcome.verdicts, strict=True) if verdict == 0]


def changes(pairs, field):
    """The median change, and the one furthest from zero."""
    values = [getattr(after, field) - getattr(before, field) for before, after in pairs if after]
    return [round(float(np.median(values)), 2), round(max(values, key=abs), 2)] if values else [None, None]


def holding(results):
    rows = []
    for name in list(results[0])[1:]:
        scans = [paired(result[ORIGINAL], result[name]) for result in results]
        for which, least in (("All", 0), (f"Score {SURE} or more", SURE)):
            pairs = [pair for some, _ in scans for pair in some if pair[0].score >= least]
            gained = sum(one.score >= least for _, new in scans for one in new)
            lost = sum(after is None for _, after in pairs)
            counts = [len(pairs), len(pairs) - lost, lost, gained]
            rows.append([name, which, *counts, *changes(pairs, "score"), *changes(pairs, "diameter_mm")])
    columns = ["Version", "Findings", "Before", "Matched", "Lost", "Gained"]
    columns += ["Score: median change", "Largest", "Diameter: median change (mm)", "Largest"]
    caption = (
        f"Scans: {len(results)}. Each version is set against the scan as acquired, at the default threshold. "
        "A finding is matched if a later one lies within its radius. Changes are of the matched ones."
    )
    return Table("holding", "Whether the findings hold", columns, rows, caption)


def against_readers(results, annotations):
    rows = []
    for name in results[0]:
        outcomes = [judged(result[name], known) for result, known in zip(results, annotations, strict=True)]
        hits = np.concatenate([outcome.hit_by for outcome in outcomes]) >= 0
        rows.append([name, hits.sum(), len(hits), np.mean([len(outcome.false) for outcome in outcomes])])
    columns = ["Version", "Found", "Nodules", "False positives a scan"]
    return Table("readers", "Against LUNA16's nodules", columns, rows, "At the default threshold.")


if __name__ == "__main__":
    arguments = argparse.ArgumentParser(description=__doc__)
    arguments.add_argument("--data", type=Path, help="The folder with nodules/ and scans/.")
    arguments.add_argument("--scans", type=Path, help="The further scans, with their test/ folder.")
    arguments.add_argument("--scan", action="append", help="In place of the test scans. May be repeated.")
    arguments.add_argument("--dose", type=float, default=0.25)
    arguments.add_argument("--model", default="nodules")
    options = arguments.parse_args()
    if options.scan:
        cases = ((tl.read(path), [], None) for path in options.scan)
    elif options.data and options.scans:
        cases = held_out_scans(options.data, options.scans)
    else:
        arguments.error("Give --data and --scans, or --scan.")
    results, annotations = zip(
        *((searches(scan, options.dose, options.model), known) for scan, known, _ in cases), strict=True
    )
    tables = [holding(results), *([against_readers(results, annotations)] if any(annotations) else [])]
    print(*map(markdown_section, tables), sep="\n\n")
