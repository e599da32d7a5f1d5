"""Whose data is whose, whatever form it has."""

import logging
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import TypeVar

from tomolens.datasets.patients import listed

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Subject:
    """Some data of one patient: all that a split, a run and a card need to know about it.

    Attributes:
        patient: A code that is safe to show.
        name: The code, numbered if the patient has several series.
        split: As the data states it, or None.
        keys: Hashes by which the same patient is recognised under another name.
        fingerprint: Changes when the data does.
    """

    patient: str
    name: str
    split: str | None
    keys: frozenset[str]
    fingerprint: str

    @property
    def voxel_mm(self) -> tuple[float, float, float]:
        """Its slice thickness, and the distances between its rows and between its columns."""
        raise NotImplementedError


One = TypeVar("One", bound=Subject)


def merged(cohort: Sequence[One]) -> list[One]:
    """Subjects that share a key are one patient, whatever their folders are called."""
    # A group is its code, its keys, and when it last grew. The one that grew longest ago names a merger.
    groups: dict[str, tuple[str, set[str], int]] = {}
    codes: dict[str, str] = {}
    for number, subject in enumerate(cohort):
        known = {subject.patient, *subject.keys}
        same = [groups.pop(code) for code in {codes[key] for key in known if key in codes}]
        (code, keys, _), *rest = sorted(same, key=lambda group: group[2]) or [(subject.patient, set(), 0)]
        known.update(*(group[1] for group in rest))
        keys |= known
        groups[code] = code, keys, number
        codes.update(dict.fromkeys(known, code))
    if others := sorted({subject.patient for subject in cohort if codes[subject.patient] != subject.patient}):
        pairs = listed([f"{name} as {codes[name]}" for name in others])
        log.info("Note: patients who share an ID, a series or an image count as one: %s.", pairs)
    return [replace(subject, patient=codes[subject.patient]) for subject in cohort]
