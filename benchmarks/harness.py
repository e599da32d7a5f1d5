"""What the benchmarks share: arguments and table rows."""

import argparse
import os
from pathlib import Path

from tomolens.models.card import Score


def parser(description):
    arguments = argparse.ArgumentParser(description=description)
    arguments.add_argument("--data", type=Path, required=True, help="The folder with low-dose/ and scans/.")
    return arguments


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
