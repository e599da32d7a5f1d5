"""Which visit of a participant each scan is compared with."""

import re
from collections.abc import Sequence
from typing import Any

from tomolens.core.errors import TomolensError
from tomolens.service.batch.orders import Order, ScanStatus
from tomolens.service.batch.revisions import Prior
from tomolens.service.batch.studies import DAYS, PARTICIPANT, VISIT, Study
from tomolens.tasks.base import DetectorJob

Visit = tuple[Order, ScanStatus]


def group_by_participant(orders: Sequence[Order]) -> list[list[Order]]:
    """The orders that one worker carries out together: a participant's, if their lesions are followed."""
    groups: dict[tuple[str, str], list[Order]] = {}
    for order in orders:
        participant = order.study.columns.get(PARTICIPANT) if isinstance(order.job, DetectorJob) else None
        if participant:
            _days(order.study)  # A bad cell is refused before any work.
        key = (PARTICIPANT, participant) if participant else ("", order.study.code)
        groups.setdefault(key, []).append(order)
    return list(groups.values())


def in_visit_order(scans: Sequence[Visit]) -> list[list[Visit]]:
    """A participant's scans, visit by visit.

    The first of these that all of them have gives the order: the days, their dates, a visit's number, or
    else the order of the rows. Some anonymisers give every scan one date, which then says nothing.
    """
    studies = [order.study for order, _ in scans]
    dates = [status.stored and status.stored.day for _, status in scans]
    names = [study.columns.get(VISIT) or study.code for study in studies]
    choices: list[list[Any]] = [
        [_days(study) for study in studies],
        dates if len(set(dates)) > 1 or not all(study.columns.get(VISIT) for study in studies) else [None],
        _visit_numbers(names),
        [names.index(name) for name in names],
    ]
    times = next(choice for choice in choices if None not in choice)
    return [
        [scan for scan, own in zip(scans, times, strict=True) if own == time] for time in sorted(set(times))
    ]


def choose_prior(scan: Visit, earlier: Sequence[Visit]) -> Prior | None:
    """Of the scans of the visit before, the one that was reconstructed most like this one."""
    if not earlier:
        return None

    def unlikeness(other: Visit) -> tuple[float, bool]:
        assert scan[1].stored and other[1].stored
        own, theirs = scan[1].stored.facts, other[1].stored.facts
        thickness_mm = [facts.thickness_mm or facts.slice_spacing_mm for facts in (own, theirs)]
        return max(thickness_mm) / min(thickness_mm), own.kernel != theirs.kernel

    order, status = min(earlier, key=unlikeness)
    now, before = _days(scan[0].study), _days(order.study)
    return Prior(order.study, status, None if now is None or before is None else now - before)


def _days(study: Study) -> float | None:
    if not (text := study.columns.get(DAYS)):
        return None
    if not re.fullmatch(r"-?\d+(\.\d{1,2})?", text):
        raise TomolensError(f"The column {DAYS} holds '{text}'. It needs a number of days, such as 365.")
    return float(text)


def _visit_numbers(names: Sequence[str]) -> list[float | None]:
    """Only if the names differ in nothing but one number, as do T0 and T1."""
    parts = [re.fullmatch(r"(\D*)(\d+(?:\.\d+)?)(\D*)", name) for name in names]
    if len({part and (part[1].lower(), part[3].lower()) for part in parts}) > 1:
        return [None]
    return [float(part[2]) if part else None for part in parts]
