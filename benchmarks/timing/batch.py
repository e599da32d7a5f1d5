"""What `tomolens batch` costs beyond its tasks' own time, and whether its memory grows."""

import shutil
import subprocess
import sys
import time
from contextlib import suppress

import psutil

from benchmarks.timing.costs import duration, table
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


def overhead(inputs):
    count, shape = (2, (2, 64, 64)) if inputs.quick else (100, (5, 512, 512))
    work, hu, workers = inputs.work / "batch", body_hu(shape), min(thread_count(), count)
    for number in range(count):
        write_series(work / "in" / str(number), hu)
    command = [sys.executable, "-m", "tomolens", "batch", "denoise", f"{work}/in", f"{work}/out"]
    seconds, memory = run(command)
    own_seconds = sum(float(row["seconds"]) for row in read_csv(work / "out" / "status.csv")) / workers
    fifth = max(count // 5, 1)
    rows = [
        ["Whole command", duration(seconds)],
        ["The tasks' own time, a worker", duration(own_seconds)],
        ["Overhead", f"{duration(seconds - own_seconds)}, {seconds / own_seconds - 1:.0%}"],
        ["Peak memory, first fifth of the studies", f"{max(memory[:fifth]):.0f} MB"],
        ["Peak memory, last fifth", f"{max(memory[-fifth:]):.0f} MB"],
        ["Run again, with all done", duration(run(command)[0])],
    ]
    # Every file is read again, to recognise it.
    command[-2] = shutil.copytree(work / "in", f"{work}/copy")
    rows.append(["Run again, on a copy of the input", duration(run(command)[0])])
    return table([f"Denoising {count} studies of {' x '.join(map(str, shape))}; {workers} workers", ""], rows)
