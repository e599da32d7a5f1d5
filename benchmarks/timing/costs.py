"""Wall time and peak memory, and how tables show them."""

import subprocess
import sys
import time
from typing import NamedTuple

# In a process of its own, because a child's peak memory otherwise starts at its parent's.
_MEASURE = """
import resource, subprocess, sys, time
start = time.perf_counter()
status = subprocess.run(sys.argv[1:]).returncode
print("", time.perf_counter() - start, resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss)
sys.exit(status)
"""
_CALL = """
import sys, time, tomolens as tl
for path in sys.argv[2:]:
    scan = tl.read(path)
    start = time.perf_counter()
    eval(sys.argv[1])
print(time.perf_counter() - start)
"""


class Cost(NamedTuple):
    seconds: float
    peak_mb: float

    def __str__(self):
        return f"{duration(self.seconds)}, {self.peak_mb:,.0f} MB"


def seconds(work, repeats=1):
    """The median wall time of a few runs, or the less of two."""
    times = []
    for _ in range(repeats):
        start = time.perf_counter()
        work()
        times.append(time.perf_counter() - start)
    return _middle(times)


def python_cost(*arguments, repeats=1):
    return _middle([Cost(*_measured(arguments)[-2:]) for _ in range(repeats)])


def command_cost(*arguments, repeats=1):
    """Of a whole `tomolens` command."""
    return python_cost("-m", "tomolens", *arguments, repeats=repeats)


def call_cost(call, study, warm_up):
    """The time of an expression in `tl` and `scan`, and the memory of a process that holds both scans."""
    own_seconds, _, peak_mb = _measured(["-c", _CALL, call, warm_up, study], 3)
    return Cost(own_seconds, peak_mb)


def _measured(arguments, count=2):
    command = [sys.executable, "-c", _MEASURE, sys.executable, *map(str, arguments)]
    result = subprocess.run(command, capture_output=True, text=True)
    if result.returncode:
        raise RuntimeError(f"{' '.join(command[4:])} failed:\n{result.stderr}")
    *times, peak = map(float, result.stdout.split()[-count:])
    return *times, peak / (1e6 if sys.platform == "darwin" else 1e3)


def _middle(values):
    return sorted(values)[(len(values) - 1) // 2]


def duration(seconds):
    if seconds < 0.0995:
        return f"{1000 * seconds:.2g} ms"
    return f"{seconds:,.{2 if seconds < 1 else 1 if seconds < 100 else 0}f} s"


def table(heads, rows):
    """Short rows are filled with empty cells."""
    lines = [heads, ["---"] * len(heads), *([*row, *[""] * (len(heads) - len(row))] for row in rows)]
    return "\n".join(f"| {' | '.join(map(str, line))} |" for line in lines)
