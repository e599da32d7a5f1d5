"""What a patient is called in logs, tables and cards, and the credit that public data carries."""

import hashlib
import re
from collections.abc import Iterable, Sequence

_TCIA = "The Cancer Imaging Archive (Clark et al., J Digit Imaging 26:1045, 2013), CC BY: {}, doi:10.7937/{}."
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
    r"CRLM-CT-\d{4}": _TCIA.format("Colorectal-Liver-Metastases", "QXK2-QG03"),
    r"HCC_\d{3}": _TCIA.format("HCC-TACE-Seg", "TCIA.5FNA-0924"),
    r"Pancreas-CT-CB_\d{3}": _TCIA.format("Pancreatic-CT-CBCT-SEG", "TCIA.ESHQ-4D90"),
    r"C3N-00247": _TCIA.format("CPTAC-LSCC", "K9/TCIA.2018.6EMUB5L2"),
    r"C3L-00189": _TCIA.format("CPTAC-PDA", "K9/TCIA.2018.SC20FO18"),
    r"LungFCP-01-\d{4}": _TCIA.format("Lung-Fused-CT-Pathology", "K9/TCIA.2018.SMT36LPN"),
    r"RIDER-\d{4}": _TCIA.format("RIDER Pilot", "M87F-MZ83"),
    r"ACRIN-FLT-Breast-\d{3}": _TCIA.format("ACRIN-FLT-Breast", "K9/TCIA.2017.ol20zmxg"),
    r"Zhang2025-\d": "Bone lesions: Zhang et al., Nat Commun 2025, doi:10.1038/s41467-025-59433-7, MIT.",
    r"TotalSegmentator-example": "TotalSegmentator (Wasserthal et al., Radiol AI 2023), Apache-2.0.",
}
# Public scans whose file names say nothing, by the `short_hash` of their middle slice.
KNOWN_BY_IMAGE = {
    "c23c7d9b6791c321": "Zhang2025-1",
    "95181d9d4eacb910": "Zhang2025-3",
    "c91a3d414f4d87b2": "Zhang2025-6",
    "a1831f3e27680d27": "Zhang2025-7",
    "984694e9b386a066": "TotalSegmentator-example",
}
_PUBLIC = re.compile(rf"(?<![A-Za-z0-9])(?:{'|'.join(_COLLECTIONS)})(?![A-Za-z0-9])")
_NUMBERED = re.compile(r"(?:patient|pat|case|subject|sub|scan|study|[a-z])?[-_ ]?\d{1,4}", re.IGNORECASE)
_MOST_NAMED = 20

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


def listed(names: Sequence[str]) -> str:
    """For a message, which hundreds of names would drown."""
    more = len(names) - _MOST_NAMED
    return ", ".join(names[:_MOST_NAMED]) + (f" and {more} more" if more > 0 else "")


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
