"""How long a reader waits for a nodule to be outlined and measured from a click."""

from statistics import median
from timeit import repeat

import tomolens as tl
from benchmarks.harness import heading, parser, row
from tomolens.tasks.nodules import Nodules

# LUNA16's place of the 23 mm nodule in LIDC-IDRI-0001, LPS.
NODULE_MM = (56.2, 86.3, -115.9)

if __name__ == "__main__":
    scan = tl.read(parser(__doc__).parse_args().data / "scans" / "chest-LIDC-IDRI-0001").load()
    seconds = median(repeat(lambda: Nodules().outline(scan, NODULE_MM), number=1, repeat=7))
    heading("Measuring a nodule")
    row("From a click on a 23 mm nodule", f"{seconds:.2f} s")
