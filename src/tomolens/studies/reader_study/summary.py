"""The results of a reading: grades by reader and method, and agreement between readers."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from itertools import combinations
from pathlib import Path
from statistics import fmean, stdev

import numpy as np

from tomolens.core.errors import several
from tomolens.report.blocks import Block, Cell, Table, Text, conclusion
from tomolens.studies.reader_study.key import CRITERIA, Key
from tomolens.studies.reader_study.scores import Question, Scores, read_scores


def score_study(score_files: Iterable[Path], key_files: Iterable[Path]) -> list[Block]:
    """Unblind the readers' files. Several keys, one for each scan, are pooled by the methods' names."""
    keys = {key.study: key for key in map(Key.read, key_files)}
    scores = dict(sorted(read_scores(score_files, keys).items()))
    asked = len(CRITERIA) * sum(len(key.images) for key in keys.values())
    notes = [
        f"Reader {reader} gave {len(grades)} of the {asked} grades; the rest are left out."
        for reader, grades in scores.items()
        if len(grades) < asked
    ]
    table = _by_reader_and_method(scores, keys)
    blocks: list[Block] = [table]
    if len(scores) > 1:
        blocks.append(_agreement(scores))
    else:
        notes.append("Agreement needs at least two readers.")
    return [*blocks, *[Text("Notes", notes)] * bool(notes), _conclusion(table, len(scores))]


def _conclusion(table: Table, readers: int) -> Text:
    """From the table's last group of rows, which is that of all readers."""
    pooled = [row[1:] for row in table.rows if row[0] == table.rows[-1][0]]
    by_method = replace(table, columns=table.columns[1:], rows=pooled)
    leaders = [by_method.leader(f"{criterion.capitalize()} mean") for criterion in CRITERIA]
    caution = f"These are the mean grades of {several(readers, 'reader')}, with no test of significance."
    return conclusion(*leaders, caution)


def _by_reader_and_method(scores: Scores, keys: Mapping[str, Key]) -> Table:
    methods = dict.fromkeys(method for key in keys.values() for method in key.methods)
    groups = [(reader, [grades]) for reader, grades in scores.items()]
    if len(scores) > 1:
        groups.append(("(all readers)", list(scores.values())))
    rows = []
    for reader, sheets in groups:
        for method in methods:
            given = [
                (question, grade)
                for grades in sheets
                for question, grade in grades.items()
                if keys[question.study].images[question.image].method == method
            ]
            row: list[Cell] = [reader, method]
            for criterion in CRITERIA:
                row += _mean_sd_count([grade for question, grade in given if question.criterion == criterion])
            rows.append(row)
    figures = [f"{criterion.capitalize()} {part}" for criterion in CRITERIA for part in ("mean", "SD", "n")]
    caption = "Grades from 1 (worst) to 5 (best): their mean, sample standard deviation and number."
    return Table("scores", "Scores by reader and method", ["Reader", "Method", *figures], rows, caption)


def _mean_sd_count(grades: Sequence[int]) -> list[Cell]:
    return [fmean(grades) if grades else None, stdev(grades) if len(grades) > 1 else None, len(grades)]


def _agreement(scores: Scores) -> Table:
    rows = [
        [criterion.capitalize(), first, second, *_pair_agreement(scores[first], scores[second], criterion)]
        for criterion in CRITERIA
        for first, second in combinations(scores, 2)
    ]
    columns = [
        "Criterion",
        "Reader",
        "Other reader",
        "Images",
        "Weighted kappa",
        "Same (%)",
        "Within one (%)",
    ]
    caption = (
        "Cohen's kappa with quadratic weights, over the images that both readers graded: 1 is full agreement "
        "and 0 is chance. It is undefined where both gave one and the same grade throughout."
    )
    return Table("agreement", "Agreement between readers", columns, rows, caption)


def _pair_agreement(
    first: Mapping[Question, int], second: Mapping[Question, int], criterion: str
) -> list[Cell]:
    both = sorted(question for question in first.keys() & second.keys() if question.criterion == criterion)
    if not both:
        return [0, None, None, None]
    kappa = quadratic_kappa([first[question] for question in both], [second[question] for question in both])
    apart = [abs(first[question] - second[question]) for question in both]
    return [len(both), kappa, *(100 * fmean(gap <= most for gap in apart) for most in (0, 1))]


def quadratic_kappa(first: Sequence[int], second: Sequence[int]) -> float:
    """Cohen's kappa with quadratic weights (Psychol Bull 70:213, 1968); NaN if all grades are the same.

    It is 1 minus the mean squared difference over what it would be if the grades were paired by chance.
    """
    a, b = np.asarray(first, float), np.asarray(second, float)
    by_chance = a.var() + b.var() + (a.mean() - b.mean()) ** 2
    return float(1 - np.mean((a - b) ** 2) / by_chance) if by_chance else float("nan")
