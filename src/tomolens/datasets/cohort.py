"""The scans under `--data`, opened, paired and grouped by patient."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import cast

from tomolens.core.arrays import Hu
from tomolens.core.errors import TomolensError
from tomolens.core.parallel import remember, track
from tomolens.core.resample import as_acquired
from tomolens.core.scan import Scan
from tomolens.core.units import require_hu
from tomolens.datasets.layout import DOSES, Entry, Pairing, find_entries
from tomolens.datasets.pairs import align, require_same_anatomy
from tomolens.datasets.patients import Subject, merge_patients, patient_code, public_code, short_hash
from tomolens.io.images.reader import ImageSlices
from tomolens.io.names import expand_path
from tomolens.io.reading import is_dicom, open_all, patient_key

Data = str | Path | Sequence[str | Path]

_OPEN_ENTRIES = 2


@dataclass(frozen=True)
class Series(Subject):
    """A scan, or a low-dose scan and its aligned full-dose partner."""

    low: Scan | None
    full: Scan | None

    @property
    def voxel_mm(self) -> tuple[float, float, float]:
        grid = self.best.geometry
        return (grid.thickness_mm or grid.spacing_mm[0], *grid.pixel_mm)

    @property
    def best(self) -> Scan:
        """The full-dose scan if there is one."""
        scan = self.full or self.low
        assert scan is not None
        return scan

    def load(self) -> Scan:
        """A copy of `best` in memory. `best.load()` would make a cohort hold every scan that it met."""
        return replace(self.best).load()


@dataclass(frozen=True)
class Case:
    """What a method is given, and what it should return. `simulation` says how a made-up input was made."""

    patient: str
    name: str
    input: Scan
    reference: Scan
    simulation: str = ""


def data_paths(data: Data) -> list[Path]:
    return [expand_path(path) for path in ([data] if isinstance(data, str | Path) else data)]


def open_cohort(data: Data, pairing: Pairing = DOSES) -> list[Series]:
    """Every series under one or more folders or CSV files. Only headers and a few slices are read."""
    entries = [entry for path in data_paths(data) for entry in find_entries(path, pairing=pairing)]
    return [series for _, series in open_entries(entries)]


def open_entries(entries: list[Entry]) -> list[tuple[Entry, Series]]:
    """Each series, after the entry that it came from."""
    opened = remember(lambda number: _open(entries[number]), _OPEN_ENTRIES)

    def handle(number: int, series: int, side: int) -> Scan | None:
        """An image file is held whole once it is read, so only the last few stay open."""
        scan = opened(number)[series][side]
        if scan is None or is_dicom(scan):
            return scan
        return Scan(scan.geometry, lambda index: cast(Scan, opened(number)[series][side]).slice(index).copy())

    cohort = [
        (entry, _series(entry, handle(number, series, 0), handle(number, series, 1), opened(number)[series]))
        for number, entry in enumerate(track(entries, "Opening", len(entries)))
        for series in range(len(opened(number)))
    ]
    if not cohort:
        raise TomolensError("The data holds no CT scan.")
    named = _named(merge_patients([series for _, series in cohort]))
    return [(entry, series) for (entry, _), series in zip(cohort, named, strict=True)]


def _open(entry: Entry) -> list[tuple[Scan | None, Scan | None]]:
    """The (low, full) scans of each series in an entry."""
    try:
        lows, fulls = ([*map(as_acquired, open_all(p))] if p else [] for p in (entry.low, entry.full))
        for scan in (*lows, *fulls):
            require_hu(scan)
        if not (entry.low and entry.full and (lows or fulls)):
            return [*((scan, None) for scan in lows), *((None, scan) for scan in fulls)]
        if len(lows) != 1 or len(fulls) != 1:
            raise TomolensError(
                f"A pair needs one scan on each side, not {len(lows)} and {len(fulls)}. "
                "Give each series a folder of its own."
            )
        full, low = align(fulls[0], lows[0])
        require_same_anatomy(full, low)
        return [(low, full)]
    except TomolensError as error:
        raise TomolensError(f"In {entry.low or entry.full}: {error}") from error


def _series(entry: Entry, low: Scan | None, full: Scan | None, opened: Sequence[Scan | None]) -> Series:
    scans = [scan for scan in opened if scan is not None]
    middles = [_middle(scan) for scan in scans]
    contents = [short_hash(middle.tobytes()) for middle in middles]
    keys = {public_code(entry.patient), None if entry.listed else patient_key(scans[-1]), *contents}
    positions = scans[0].geometry.positions_mm.tobytes()
    fingerprint = short_hash(f"{contents}{low is None}".encode() + positions)
    code = patient_code(entry.patient)
    return Series(code, code, entry.split, frozenset(filter(None, keys)), fingerprint, low, full)


def _middle(scan: Scan) -> Hu:
    """LUNA16 is over 100 GB of uncompressed files, which opening it must not read."""
    return (scan.voxels.alone if isinstance(scan.voxels, ImageSlices) else scan.slice)(len(scan) // 2)


def _named(cohort: list[Series]) -> list[Series]:
    totals, seen = Counter(series.patient for series in cohort), Counter[str]()
    named = []
    for series in cohort:
        seen[series.patient] += 1
        suffix = f"/{seen[series.patient]}" if totals[series.patient] > 1 else ""
        named.append(replace(series, name=series.patient + suffix))
    return named
