"""Dividing a cohort by patient."""

from collections import defaultdict
from collections.abc import Collection, Iterable
from dataclasses import dataclass
from typing import Generic

from pydantic import Field

from tomolens.core.errors import TomolensError, list_names
from tomolens.core.settings import Settings
from tomolens.datasets.cohort import Case
from tomolens.datasets.patients import CUSTOMARY_TEST_PATIENT, One, Subject, patient_code, short_hash


class SplitSettings(Settings):
    """Attributes:
    validation, test: Patients to hold out, by folder name or code, beside those that the data marks.
    validation_share: The share of patients to hold out when none is named for validation.
    train_share: The share of the remaining patients to train on.
    """

    validation: list[str] = Field(default_factory=list)
    test: list[str] = Field(default_factory=list)
    validation_share: float = Field(default=0.15, ge=0, lt=1)
    train_share: float = Field(default=1.0, gt=0, le=1)


@dataclass(frozen=True)
class Split(Generic[One]):
    train: list[One]
    validation: list[One]
    test: list[One]


def split_cohort(
    cohort: list[One], settings: SplitSettings | None = None, among: Collection[str] = ()
) -> Split[One]:
    """Follows the data's own split where it has one. The rest depends only on the patients' codes.

    `among` are the patients from whom `cohort` was chosen. The settings may name those left out too.
    """
    settings = settings or SplitSettings()
    sides = _stated_sides(cohort)
    if CUSTOMARY_TEST_PATIENT in sides and not any(sides.values()):
        sides[CUSTOMARY_TEST_PATIENT] = "test"
    for side, names in (("validation", settings.validation), ("test", settings.test)):
        for name in names:
            code = name if name in sides or name in among else patient_code(name)
            if code not in sides:
                if code in among:
                    continue
                raise TomolensError(
                    f"split.{side} names a patient who is not in the data: {list_names([*sides])}."
                )
            if sides[code] == "test" and side != "test":
                raise TomolensError(f"Patient {code} is a test patient, and cannot be used for validation.")
            sides[code] = side

    free = sorted((code for code in sides if sides[code] in (None, "train")), key=_shuffled)
    held = 0 if "validation" in sides.values() else round(settings.validation_share * len(free))
    held = min(held, max(len(free) - 1, 0))
    sides.update(dict.fromkeys(free[:held], "validation"))
    trained = set(free[held:][: max(1, round(settings.train_share * (len(free) - held)))])
    return Split(
        [series for series in cohort if series.patient in trained],
        [series for series in cohort if sides[series.patient] == "validation"],
        [series for series in cohort if sides[series.patient] == "test"],
    )


def patients_of(cohort: Iterable[Subject | Case]) -> list[str]:
    return sorted({series.patient for series in cohort})


def known_patients(cohort: Iterable[Subject], keys: Iterable[str]) -> list[str]:
    """The patients whom `keys`, such as a card's `training_keys`, recognise."""
    known = set(keys)
    return patients_of(series for series in cohort if series.keys & known)


def _stated_sides(cohort: Iterable[Subject]) -> dict[str, str | None]:
    stated: dict[str, set[str]] = defaultdict(set)
    for series in cohort:
        stated[series.patient] |= {series.split} if series.split else set()
    for code, sides in stated.items():
        if len(sides) > 1:
            raise TomolensError(
                f"Patient {code} is in both {' and '.join(sorted(sides))}. A patient belongs to one split."
            )
    return {code: next(iter(sides), None) for code, sides in stated.items()}


def _shuffled(code: str) -> str:
    return short_hash(code.encode())
