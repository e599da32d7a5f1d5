"""Whose data is whose, what a patient is called in logs and cards, and the credit for public data."""

import hashlib
import logging
import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from typing import TypeVar

from tomolens.core.errors import list_names

TCIA_CREDIT = (
    "The Cancer Imaging Archive (Clark et al., J Digit Imaging 26:1045, 2013), CC BY: {}, doi:10.7937/{}."
)
_LIDC_UID_ROOT = "1.3.6.1.4.1.14519.5.2.1.6279.6001."
_COLLECTIONS = {
    r"L(?:067|096|109|143|192|286|291|310|333|506)": (
        "2016 NIH-AAPM-Mayo Clinic Low Dose CT Grand Challenge (McCollough et al., Med Phys 44:e339, 2017), "
        "with thanks to Dr. Cynthia McCollough, the Mayo Clinic, the AAPM, and NIBIB grants EB017095 and "
        "EB017185. Public since September 2021; no licence text was found."
    ),
    r"LIDC-IDRI-\d{4}|LUNA16-[0-9a-f]{8}": (
        "LIDC-IDRI, CC BY 3.0 (Armato et al., Med Phys 38:915, 2011), doi:10.7937/K9/TCIA.2015.LO9QL9SX. "
        "Any nodule labels are its radiologists', as chosen by LUNA16 "
        "(Setio et al., Med Image Anal 42:1, 2017)."
    ),
    r"CRLM-CT-\d{4}": TCIA_CREDIT.format("Colorectal-Liver-Metastases", "QXK2-QG03"),
    r"HCC_\d{3}": TCIA_CREDIT.format("HCC-TACE-Seg", "TCIA.5FNA-0924"),
    r"Pancreas-CT-CB_\d{3}": TCIA_CREDIT.format("Pancreatic-CT-CBCT-SEG", "TCIA.ESHQ-4D90"),
    r"LungFCP-01-\d{4}": TCIA_CREDIT.format("Lung-Fused-CT-Pathology", "K9/TCIA.2018.SMT36LPN"),
    r"RIDER-\d{4}": TCIA_CREDIT.format("RIDER Pilot", "M87F-MZ83"),
    r"ACRIN-FLT-Breast-\d{3}": TCIA_CREDIT.format("ACRIN-FLT-Breast", "K9/TCIA.2017.ol20zmxg"),
    r"QIN-(?:LSC|LUNG-01)-\d{4}": TCIA_CREDIT.format("QIN LUNG CT", "K9/TCIA.2015.NPGZYZBZ"),
    r"KiTS-\d{5}": TCIA_CREDIT.format("C4KC-KiTS", "TCIA.2019.IX49E8NX"),
    r"R01-\d{3}": TCIA_CREDIT.format("NSCLC Radiogenomics", "K9/TCIA.2017.7HS46ERV"),
    r"\d{3}_HM10395": TCIA_CREDIT.format("4D-Lung", "K9/TCIA.2016.ELN8YGLE"),
    r"LCTSC-(?:Train|Test)-S\d-\d{3}": TCIA_CREDIT.format("LCTSC", "K9/TCIA.2017.3R3FVZ08"),
    r"STS_\d{3}": TCIA_CREDIT.format("Soft-tissue-Sarcoma", "K9/TCIA.2015.7GO2GSKS"),
}
_PUBLIC = re.compile(rf"(?<![A-Za-z0-9])(?:{'|'.join(_COLLECTIONS)})(?![A-Za-z0-9])")
_NUMBERED = re.compile(r"(?:patient|pat|case|subject|sub|scan|study|[a-z])?[-_ ]?\d{1,4}", re.IGNORECASE)

# The literature tests on this Mayo patient, so it is held out wherever the data states no split.
CUSTOMARY_TEST_PATIENT = "L506"


def public_code(text: str) -> str | None:
    """The last public case code in `text`, such as L506 in `L506_3mm_B30`."""
    codes = _PUBLIC.findall(text)
    return codes[-1] if codes else None


def patient_code(name: str) -> str:
    """A public or numbered code as it is. Any other folder name may be a person's, and becomes a hash."""
    if name.startswith(_LIDC_UID_ROOT):  # LUNA16 names its files by series, and does not say whose each is
        return f"LUNA16-{uid_key(name)[:8]}"
    return public_code(name) or (name if _NUMBERED.fullmatch(name) else f"p-{short_hash(name.encode())[:8]}")


def uid_key(series_uid: str) -> str:
    """The key by which a card recognises a series, as DICOM or as one of LUNA16's files."""
    return short_hash(series_uid.encode())


def short_hash(data: bytes) -> str:
    return hashlib.sha256(data).hexdigest()[:16]


def credit_for(codes: Iterable[str]) -> list[str]:
    """The credit of each public collection that one of these patients belongs to."""
    codes = list(codes)
    return [
        credit
        for pattern, credit in _COLLECTIONS.items()
        if any(re.fullmatch(pattern, code) for code in codes)
    ]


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


def merge_patients(cohort: Sequence[One]) -> list[One]:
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
        pairs = list_names([f"{name} as {codes[name]}" for name in others])
        log.info("Note: patients who share an ID, a series or an image count as one: %s.", pairs)
    return [replace(subject, patient=codes[subject.patient]) for subject in cohort]
