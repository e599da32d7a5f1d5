"""What the benchmarks share: arguments, timing, memory and table rows."""

import argparse
import os
import subprocess
import sys
import time
from pathlib import Path

from tomolens.models.card import Score

# In a process of its own, because a child's peak memory otherwise starts at its parent's.
_MEASURE = (
    "import resource, subprocess, sys, time; start = time.perf_counter(); "
    "subprocess.run(sys.argv[1:], check=True, stdout=subprocess.DEVNULL); "
    "print(time.perf_counter() - start, resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss)"
)


def parser(description):
    arguments = argparse.ArgumentParser(description=description)
    arguments.add_argument("--data", type=Path, required=True, help="The folder with low-dose/ and scans/.")
    return arguments


def seconds(work, repeats=1):
    """The median wall time of a few runs."""
    times = []
    for _ in range(repeats):
        start = time.perf_counter()
        work()
        times.append(time.perf_counter() - start)
    return sorted(times)[(len(times) - 1) // 2]


def command_cost(*arguments, repeats=1):
    """The median wall seconds of a whole `tomolens` command, and that run's peak memory in MB."""
    command = [sys.executable, "-c", _MEASURE, sys.executable, "-m", "tomolens", *map(str, arguments)]
    runs = sorted(tuple(map(float, subprocess.check_output(command).split())) for _ in range(repeats))
    wall, peak = runs[(repeats - 1) // 2]
    return wall, peak / (1e6 if sys.platform == "darwin" else 1e3)


def heading(title):
    print(f"| {title}, on {os.cpu_count()} cores | Result | Target |\n|---|---|---|")


def row(what, result, target=""):
    print(f"| {what} | {result} | {target} |", flush=True)


def score(name, value, unit, method):
    return Score(name=name, value=round(float(value), 3), unit=unit, method=method)


def print_scores(scores):
    print("| Measure | Value | Method |\n|---|---|---|")
    for one in scores:
        print(f"| {one.name} | {one.value:g} {one.unit} | {one.method} |")
