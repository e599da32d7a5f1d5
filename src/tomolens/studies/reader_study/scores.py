"""Read the files that readers exported, against the keys."""

import re
import unicodedata
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import NamedTuple

from tomolens.core.errors import TomolensError
from tomolens.io.tables import read_csv
from tomolens.studies.reader_study.key import CRITERIA, GRADES, Key

# Spreadsheets and data frames save a column with gaps as 4.0 or 4,00.
_WHOLE = re.compile(r"\+?([0-9]{1,9})([.,]0{1,2})?")


class Question(NamedTuple):
    """One thing that every reader is asked."""

    study: str
    image: int
    criterion: str


Scores = dict[str, dict[Question, int]]


def read_scores(paths: Iterable[Path], keys: Mapping[str, Key]) -> Scores:
    """Each reader's grades. Empty cells are unscored, and a grade that is exported twice counts once."""
    scores: Scores = {}
    spellings: dict[str, str] = {}
    for path in paths:
        for row in read_csv(path, ["study", "reader", "image", *CRITERIA]):
            where = f"{path}, line {row.line}"
            study, image = row["study"].lower(), _whole(row["image"])
            if study not in keys:
                raise TomolensError(
                    f"{where}: the study is {row['study']!r}, but the key is for {', '.join(keys)}. "
                    "Give that study's key with --key."
                )
            if image is None or image not in keys[study].images:
                raise TomolensError(f"{where}: the study has no image {row['image']!r}.")
            if not row["reader"]:
                raise TomolensError(f"{where}: the reader's code is empty.")
            code = " ".join(unicodedata.normalize("NFKC", row["reader"]).split())
            reader = spellings.setdefault(code.casefold(), code)
            for criterion in filter(row.get, CRITERIA):
                grade = _whole(row[criterion])
                if grade is None or grade not in GRADES:
                    raise TomolensError(
                        f"{where}: {criterion} is {row[criterion]!r}, but must be a whole number from "
                        f"{GRADES[0]} to {GRADES[-1]}, or empty."
                    )
                earlier = scores.setdefault(reader, {}).setdefault(Question(study, image, criterion), grade)
                if earlier != grade:
                    raise TomolensError(
                        f"{where}: reader {reader} gives image {image} a {grade} for {criterion}, and "
                        f"elsewhere a {earlier}. Give only each reader's last export; readers must not share "
                        "a code."
                    )
    if not scores:
        raise TomolensError("The files hold no scores.")
    return scores


def _whole(text: str) -> int | None:
    return int(match[1]) if (match := _WHOLE.fullmatch(text)) else None
