"""What `tomolens batch` costs beyond its tasks' own time, and whether its memory grows.

Usage, in the repository: python -m benchmarks.batch [--model M] [--studies N] [--slices N] [--side N]

Times are wall times, so the machine should be idle. A task's own time runs from opening its output to
publishing it, as status.csv gives it; start-up, listing and sorting the files all count as overhead.
"""

import argparse
import subprocess
import sys
import time
from contextlib import suppress
from pathlib import Path
from tempfile import TemporaryDirectory

import psutil

from tests.dicom_factory import body_hu, write_series
from tomolens.core.parallel import thread_count
from tomolens.io.tables import read_csv


def resident_mb(process: psutil.Process) -> float:
    with suppress(psutil.Error):
        return sum(one.memory_info().rss for one in (process, *process.children(recursive=True))) / 1e6
    return 0


def run(command: list[str]) -> tuple[float, list[float]]:
    """The seconds taken, and the memory of all processes as each study finishes."""
    start = time.perf_counter()
    with psutil.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.PIPE, text=True) as process:
        memory = [resident_mb(process) for line in process.stderr if ": done" in line]
    assert process.returncode == 0
    return time.perf_counter() - start, memory


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--model", default="denoise")
    for name, default in (("--studies", 100), ("--slices", 5), ("--side", 512)):
        parser.add_argument(name, type=int, default=default)
    arguments = parser.parse_args()
    count, side, workers = arguments.studies, arguments.side, min(thread_count(), arguments.studies)
    with TemporaryDirectory() as work:
        hu = body_hu((arguments.slices, side, side))
        for number in range(count):
            write_series(Path(work, "in", str(number)), hu)
        command = [sys.executable, "-m", "tomolens", "batch", "denoise", f"{work}/in", f"{work}/out"]
        command += ["--model", arguments.model]
        seconds, memory = run(command)
        own_seconds = sum(float(row["seconds"]) for row in read_csv(f"{work}/out/status.csv")) / workers
        resumed_seconds, _ = run(command)
    fifth = max(count // 5, 1)
    print(f"{count} studies of {arguments.slices} x {side} x {side}; {arguments.model}; {workers} workers.\n")
    print("| Measure | Value |\n|---|--:|")
    print(f"| Whole command | {seconds:.1f} s |")
    print(f"| The tasks' own time, a worker | {own_seconds:.1f} s |")
    print(f"| Overhead | {seconds / own_seconds - 1:.1%} |")
    print(f"| Peak memory, first fifth of the studies | {max(memory[:fifth]):.0f} MB |")
    print(f"| Peak memory, last fifth | {max(memory[-fifth:]):.0f} MB |")
    print(f"| Run again, with all done | {resumed_seconds:.1f} s |")


if __name__ == "__main__":
    main()
