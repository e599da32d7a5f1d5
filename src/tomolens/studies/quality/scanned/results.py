"""What was measured in scans of a phantom: detectability, the dose answer, and the results as JSON."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass
from functools import cached_property
from typing import Any, NamedTuple

from tomolens.core.arrays import Array, Hu
from tomolens.metrics.detectability import EYE_FILTER, HOTELLING, NPW, NPW_EYE, DiscTask, detectability
from tomolens.metrics.intervals import interval_of
from tomolens.studies.quality.dose import DoseAnswer, DoseSeries
from tomolens.studies.quality.scanned.acquisition import Acquisition, Doses
from tomolens.studies.quality.scanned.inserts import Rod
from tomolens.studies.quality.scanned.measures import RELIABLE_CNR, InsertMeasures, Measures
from tomolens.studies.quality.scanned.regions import Regions, Section

FORMAT_VERSION = 1
_OBSERVER_KEYS = {HOTELLING: "hotelling", NPW: "npw", NPW_EYE: "npw_eye"}
_SAME_CONTRAST_SHARE = 0.25
INSERTED = (
    "After the model, the answer on dose rests on simulated lesions inserted into the uniform section, "
    "because a model blurs them more than it blurs an insert."
)


@dataclass(frozen=True)
class MeasuredScan:
    """Attributes:
    pictures: The mean image of the section for "noise" and for "inserts", where there is one.
    gain: By observer, how the process multiplies the d' of inserted lesions. Empty if that was not measured.
    """

    acquisition: Acquisition
    regions: Regions
    rods: Sequence[Rod]
    pixel_mm: float
    pictures: Mapping[str, tuple[Section, Hu]]
    acquired: Measures
    processed: Measures | None
    gain: Mapping[str, Array]
    notes: Sequence[str]


class Image(NamedTuple):
    """One scan, as acquired or as processed. `scan` and `task_insert` count from 0.

    `d_prime` is from the TTF. A processed image may also have `inserted_d_prime`, from lesions added to it.
    """

    scan: int
    label: str
    is_processed: bool
    measures: Measures
    task_insert: int | None
    d_prime: Mapping[str, Array]
    inserted_d_prime: Mapping[str, Array]


@dataclass(frozen=True)
class PhantomQuality:
    """What `measure_phantoms` found. Scans with the same label are one reconstruction at several doses."""

    scans: Sequence[MeasuredScan]
    labels: Sequence[str]
    doses: Doses
    process_name: str
    task: DiscTask

    @cached_property
    def images(self) -> list[Image]:
        images = []
        for at, (scan, label) in enumerate(zip(self.scans, self.labels, strict=True)):
            insert = _matching_insert(scan, self._task_contrast_hu)
            acquired = self._d_prime(scan.acquired, insert)
            images.append(Image(at, label, False, scan.acquired, insert, acquired, {}))
            if scan.processed:
                inserted = {name: acquired[name] * gain for name, gain in scan.gain.items() if acquired}
                name, d_prime = f"{label} after {self.process_name}", self._d_prime(scan.processed, insert)
                images.append(Image(at, name, True, scan.processed, insert, d_prime, inserted))
        return images

    @cached_property
    def dose_answer(self) -> DoseAnswer | None:
        if self._obstacle():
            return None
        series: dict[str, dict[float, Mapping[str, Array]]] = {}
        for image in self.images:
            series.setdefault(image.label, {})[self.doses.values[image.scan]] = (
                image.inserted_d_prime if image.is_processed else image.d_prime
            )
        baseline, *others = (DoseSeries(*item) for item in series.items())
        full, unit = max(baseline.d_prime), self.doses.unit
        full_dose = f"{full:.4g} {unit}" if unit in ("mGy", "mAs") else "its full dose"
        inserted = INSERTED if any(image.inserted_d_prime for image in self.images) else ""
        return DoseAnswer(baseline, others, unit, full_dose, f"{self.task_method} {inserted}".strip())

    @property
    def task_method(self) -> str:
        return (
            f"The task is a disc of {self.task.diameter_mm:g} mm and {self.task.contrast_hu:g} HU in one "
            "slice. d' is computed from the noise spectrum and one insert's TTF. The eye filter is "
            f"{EYE_FILTER}."
        )

    def conclusion(self) -> list[str]:
        answer = self.dose_answer
        if answer and answer.others:
            return [*answer.conclusion(), *self._faint_lesion_warning()]
        first, sentences = self.images[0], []
        name = "Scan 1" if len(self.scans) > 1 else "The scan"
        if spectrum := first.measures.spectrum:
            level_hu, per_mm = spectrum.level_hu[0], spectrum.mean_frequency_per_mm[0]
            sentences.append(
                f"{name} has {level_hu:.3g} HU of noise, with a mean frequency of {per_mm:.2f} /mm."
            )
        if any(rod.is_round for rod in self.scans[0].rods):
            clearest = first.measures.clearest
            sentences.append(
                f"At its clearest insert, of {clearest.contrast_hu[0]:+.0f} HU, the TTF falls to a half at "
                f"{clearest.transfer.f50_per_mm[0]:.2f} /mm."
            )
        if obstacle := self._obstacle():
            return [*sentences, f"There is no answer on dose, because {obstacle}."]
        return [*sentences, "For an answer on dose, add a model or a scan with another reconstruction."]

    def notes(self) -> list[str]:
        notes = []
        for number, scan in enumerate(self.scans, 1):
            notes += [f"Scan {number}: {note}" for note in scan.notes]
            notes += [
                f"Scan {number}: no round edge was found at insert {at}, so it has a mean but no TTF."
                for at, rod in enumerate(scan.rods, 1)
                if not rod.is_round
            ]
        if len({image.label for image in self.images if not image.is_processed}) > 1:
            notes.append(f"The baseline is {self.labels[0]}, because its scan was given first.")
        thicknesses_mm = {round(scan.acquisition.thickness_mm or 0, 1) for scan in self.scans}
        if len(thicknesses_mm) > 1:
            notes.append(
                "The slices differ in thickness. d' takes a lesion to fill a slice, so it favours thick ones."
            )
        return notes

    def as_json(self) -> dict[str, Any]:
        """Strict JSON's values: a measure that is undefined is None."""
        scans: list[dict[str, Any]] = []
        for image in self.images:
            if image.is_processed:
                scans[-1]["processed"] = self._image_json(image)
                continue
            scan, dose = self.scans[image.scan], self.doses.values[image.scan] if self.doses.values else None
            about = {"reconstruction": image.label, "dose": dose, **asdict(scan.acquisition)}
            scans.append(about | self._image_json(image) | {"regions": scan.regions.model_dump()})
        equal_doses = [
            {"image": one.series, "observer": _OBSERVER_KEYS[one.observer], "verdict": one.verdict}
            | {"measured": one.measured, **_with_interval("share", one.share)}
            for one in (self.dose_answer.equal_doses if self.dose_answer else ())
        ]
        return {
            "format_version": FORMAT_VERSION,
            "conclusion": self.conclusion(),
            "task": asdict(self.task),
            "dose_unit": self.doses.unit,
            "scans": scans,
            "equal_doses": equal_doses,
            "notes": self.notes(),
        }

    def _d_prime(self, measures: Measures, insert: int | None) -> dict[str, Array]:
        if not measures.spectrum or insert is None:
            return {}
        return detectability(self.task, measures.spectrum, measures.inserts[insert].transfer)

    def _image_json(self, image: Image) -> dict[str, Any]:
        spectrum = image.measures.spectrum
        record = _estimates(
            noise_hu=spectrum.level_hu if spectrum else None,
            noise_mean_frequency_per_mm=spectrum.mean_frequency_per_mm if spectrum else None,
            background_hu=image.measures.background_hu,
            **{f"d_prime_{key}": image.d_prime.get(name) for name, key in _OBSERVER_KEYS.items()},
        )
        if image.is_processed:
            inserted = image.inserted_d_prime
            record |= _estimates(
                **{f"inserted_d_prime_{key}": inserted.get(name) for name, key in _OBSERVER_KEYS.items()}
            )
        record["inserts"] = [
            _estimates(mean_hu=one.mean_hu, contrast_hu=one.contrast_hu, f50_per_mm=one.transfer.f50_per_mm)
            | {"cnr": one.cnr, "used_for_d_prime": at == image.task_insert}
            for at, one in enumerate(image.measures.inserts)
        ]
        return record

    @cached_property
    def _task_contrast_hu(self) -> float | None:
        """That of the insert nearest to the task's contrast among those that every scan shows clearly.

        Failing that, it is that of the clearest insert which every scan shows at all.
        """
        scans = [scan for scan in self.scans if scan.rods]
        clarity = {}
        for contrast_hu in _contrasts(scans[0]) if scans else ():
            matches = [(scan, _matching_insert(scan, contrast_hu)) for scan in scans]
            if all(at is not None for _, at in matches):
                clarity[contrast_hu] = min(scan.acquired.inserts[at or 0].cnr for scan, at in matches)
        clear = [contrast_hu for contrast_hu, cnr in clarity.items() if cnr >= RELIABLE_CNR]
        if not clear:
            return max(clarity, key=clarity.__getitem__, default=None)
        return min(clear, key=lambda contrast_hu: abs(math.log(abs(contrast_hu / self.task.contrast_hu))))

    def _faint_lesion_warning(self) -> list[str]:
        assert self.dose_answer and self._task_contrast_hu
        # A model is tested with lesions, but inherits the doubt about the reconstruction under it.
        from_ttf = {image.label for image in self.images if self.labels[image.scan] != self.labels[0]}
        saved = any(
            one.verdict == "dose saved" and one.series in from_ttf for one in self.dose_answer.equal_doses
        )
        if not saved or abs(self._task_contrast_hu) < 2 * abs(self.task.contrast_hu):
            return []
        return [
            f"Sharpness was measured at an insert of {self._task_contrast_hu:+.0f} HU. Denoisers and "
            f"iterative reconstructions blur a lesion of {abs(self.task.contrast_hu):g} HU more, so for such "
            "a lesion the saving is an upper limit."
        ]

    def _obstacle(self) -> str:
        """Why there can be no answer on dose, if so."""
        if not all(scan.acquired.spectrum for scan in self.scans):
            return "a scan has no uniform region for measuring noise"
        if not all(image.d_prime for image in self.images):
            return "that needs the same round insert in every scan"
        if not all(image.inserted_d_prime for image in self.images if image.is_processed):
            return "the uniform section is too small to test the model with lesions: scan more slices of it"
        if not self.doses.values:
            return "the scans state neither their CTDIvol nor their mAs at one voltage: give each scan's dose"
        return ""


def _contrasts(scan: MeasuredScan) -> dict[float, int]:
    """The index of each insert that has an edge, by its contrast."""
    inserts: Sequence[InsertMeasures] = scan.acquired.inserts
    return {float(one.contrast_hu[0]): at for at, one in enumerate(inserts) if scan.rods[at].is_round}


def _matching_insert(scan: MeasuredScan, contrast_hu: float | None) -> int | None:
    contrasts = _contrasts(scan)
    if contrast_hu is None or not contrasts:
        return None
    nearest = min(contrasts, key=lambda own: abs(own - contrast_hu))
    return contrasts[nearest] if math.isclose(nearest, contrast_hu, rel_tol=_SAME_CONTRAST_SHARE) else None


def _estimates(**draws: Array | None) -> dict[str, Any]:
    record: dict[str, Any] = {}
    for name, values in draws.items():
        record |= _with_interval(name, (math.nan,) * 3 if values is None else interval_of(values))
    return record


def _with_interval(name: str, interval: Sequence[float]) -> dict[str, Any]:
    value, *limits = (number if math.isfinite(number) else None for number in interval)
    return {name: value, f"{name}_interval": limits}
