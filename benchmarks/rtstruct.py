"""Our reading and writing of RT Structure Sets, beside the IBSI's masks of sarcomas and beside rt-utils.

    python -m benchmarks.rtstruct SCANS/limbs IBSI

IBSI is the folder `ibsi_validation` of https://github.com/theibsi/data_sets.
"""

import argparse
import tempfile
from pathlib import Path

import numpy as np
from rt_utils import RTStructBuilder

import tomolens as tl
from tomolens.io.results.rtstruct import write_rtstruct

_NAME = "Nodule 1"


def compare(series: Path, ibsi: Path, scratch: Path) -> list[float]:
    """Dice with the reference: of the original contours, and of ours as we and rt-utils read them."""
    scan = tl.read(series)
    reference = tl.read_mask(ibsi / "nifti" / series.name / "CT_mask.nii.gz", scan)
    original = tl.read_mask(ibsi / "dicom" / series.name / "CT" / "mask" / "RS.dcm", scan)
    finding = tl.Finding(1, "nodule", (0, 0, 0), 0, None, 0, 0)
    ours = write_rtstruct(scan, reference, [finding], scratch / "rtstruct.dcm", "benchmark")
    theirs = RTStructBuilder.create_from(str(series), str(ours))
    masks = [original.labels, tl.read_mask(ours, scan).labels, _with_rt_utils(theirs, scan)]
    truth = reference.labels > 0
    return [2 * (truth & (mask > 0)).sum() / (truth.sum() + np.count_nonzero(mask)) for mask in masks]


def _with_rt_utils(structures, scan: tl.Scan):
    # It takes rows for columns in the size of its array, so it is told of square slices.
    rows, columns = scan.geometry.size
    for image in structures.series_data:
        image.Rows = image.Columns = max(rows, columns)
    return structures.get_roi_mask_by_name(_NAME).transpose(2, 0, 1)[:, :rows, :columns]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("limbs", type=Path)
    parser.add_argument("ibsi", type=Path)
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        cases = sorted(arguments.limbs.glob("STS_*"))
        dice = np.array([compare(series, arguments.ibsi, Path(scratch)) for series in cases])
    print(f"Dice with the reference mask, {len(cases)} sarcomas")
    titles = ("Their contours, read by us", "Our contours, read by us", "Our contours, read by rt-utils")
    for title, values in zip(titles, dice.T, strict=True):
        print(
            f"{title}: least {values.min():.5f}, median {np.median(values):.5f}, exact in {sum(values == 1)}"
        )


if __name__ == "__main__":
    main()
