"""The CPU time and size that report.html adds to a run.

Usage: python benchmarks/report_cost.py INPUT REPORT.html [SLICES]

The scan and a smoothed copy are made first, so only the report's own work is timed, imports included.
"""

import sys
import time
from dataclasses import replace
from pathlib import Path

from tomolens.io.reading import open_scan


def main(source: str, report: str, slices: str = "") -> None:
    scan = open_scan(source)
    if slices:
        first = replace(scan.geometry, positions_mm=scan.geometry.positions_mm[: int(slices)])
        scan = replace(scan, geometry=first)
    smooth = scan.hu.copy()
    smooth[:, 1:-1] = (scan.hu[:, :-2] + scan.hu[:, 1:-1] + scan.hu[:, 2:]) / 3
    start = time.process_time()
    from tomolens.report.before_after import BeforeAfter

    imported = time.process_time()
    view = BeforeAfter()
    before = view.watch_input(scan)
    after = view.watch_output(replace(before, voxels=lambda index: (before.slice(index), smooth[index])[1]))
    for _ in after.slices():
        pass
    watched = time.process_time()
    view.write(Path(report), "Benchmark")
    end = time.process_time()
    print(
        f"{len(scan)} slices: {end - start:.3f} CPU s (import {imported - start:.3f}, watch "
        f"{watched - imported:.3f}, write {end - watched:.3f}), {Path(report).stat().st_size / 1e6:.1f} MB"
    )


if __name__ == "__main__":
    main(*sys.argv[1:])
