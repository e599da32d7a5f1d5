"""LIDC-IDRI's XML against LUNA16's nodules, and the memory that evaluating a whole collection takes."""

import logging
import resource
import sys
import tempfile
from pathlib import Path

import numpy as np

from benchmarks.harness import heading, parser, row
from tomolens.datasets.label_tables import read_annotations
from tomolens.datasets.labelled import open_labelled
from tomolens.tasks.detection.candidates import Candidates, Detector
from tomolens.tasks.detection.scores import DetectorScores

SHAPE = (32, 256, 256)
HEADER = (
    "NDims = 3\nTransformMatrix = 1 0 0 0 1 0 0 0 1\nOffset = 0 0 0\nElementSpacing = 1 1 1\n"
    "DimSize = {2} {1} {0}\nElementType = MET_SHORT\nElementDataFile = scan.raw\n"
).format(*SHAPE)


def agreement(scans, annotations):
    theirs = read_annotations(annotations, True)
    cohort = [one for one in open_labelled(scans) if one.labels and one.labels.form == "LIDC"]
    ours = {one.uid: [annotation for annotation in one.marks if annotation.counts] for one in cohort}
    listed = [(uid, annotation) for uid in ours for annotation in theirs.get(uid, [])]
    counts = f"{sum(map(len, ours.values()))} merged, {len(listed)} in LUNA16"
    row(f"Nodules in {len(cohort)} LIDC-IDRI scans", counts)
    errors_mm = [
        min(_differences_mm(annotation, own) for own in ours[uid]) for uid, annotation in listed if ours[uid]
    ]
    row("Greatest difference in centre; in diameter", "{:.1f} mm; {:.1f} mm".format(*np.max(errors_mm, 0)))


def _differences_mm(one, other):
    return np.linalg.norm(np.subtract(one.position_mm, other.position_mm)), abs(
        one.diameter_mm - other.diameter_mm
    )


def brightest(series):
    """Stands in for a detector, and reads every voxel."""
    scan = series.best
    index = np.unravel_index(scan.hu.argmax(), scan.hu.shape)
    return Candidates(scan.geometry.to_patient([index]), np.ones(1))


def memory(count):
    with tempfile.TemporaryDirectory() as name:
        folder, uids = Path(name), [f"1.2.3.4.{number}" for number in range(count)]
        np.full(SHAPE, -1000, "<i2").tofile(folder / "scan.raw")
        for uid in uids:
            (folder / f"{uid}.mhd").write_text(HEADER)
        lines = ["seriesuid,coordX,coordY,coordZ,diameter_mm", *(f"{uid},1,1,1,6" for uid in uids)]
        (folder / "annotations.csv").write_text("\n".join(lines))
        DetectorScores({"brightest": Detector(brightest, 0.5, "")}, open_labelled(folder)).overview()
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / (1e6 if sys.platform == "darwin" else 1e3)
    row(
        f"Peak memory, scoring {count} MetaImage scans of {np.prod(SHAPE) * 4 / 1e6:.0f} MB", f"{peak:.0f} MB"
    )


def main():
    arguments = parser(__doc__)
    arguments.add_argument(
        "--scans", type=Path, required=True, help="A folder with LIDC-IDRI's scans and XML."
    )
    options = arguments.parse_args()
    logging.getLogger("tomolens").setLevel(logging.ERROR)
    heading("Labels")
    for count in (10, 888):
        memory(count)
    agreement(options.scans, options.data / "nodules" / "luna16" / "annotations.csv")


if __name__ == "__main__":
    main()
