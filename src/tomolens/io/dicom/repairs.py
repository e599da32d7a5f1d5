"""Header values that break the standard's rules, put right so that an archive does not reject our files."""

import math
import re

from pydicom import config
from pydicom.datadict import DicomDictionary
from pydicom.valuerep import MAX_VALUE_LEN, validate_value

from tomolens.io.dicom.elements import tag_of

_PATTERNED = frozenset(b"AE AS CS DA DS DT IS TM".split())
_FREE_TEXT = frozenset(b"LO SH ST LT".split())
TEXT_VRS = _PATTERNED | _FREE_TEXT | {b"PN", b"UI"}
# An archive matches a study by these, so they stay as it knows them.
_IDENTIFIERS = frozenset(map(tag_of, ("PatientID", "AccessionNumber", "StudyID")))
_CHOICES = {tag_of("PatientSex"): (b"M", b"F", b"O", b"")}
_DECIMAL_CHARACTERS = 16


def decimal(value: float) -> str:
    """As many digits as a decimal string's 16 characters hold."""
    forms = (f"{value + 0.0:.{digits}g}" for digits in range(15, 0, -1))
    return next(text for text in forms if len(text) <= _DECIMAL_CHARACTERS)


def repair(tag: int, vr: bytes, value: bytes) -> bytes | None:
    """A standard element's text value, corrected if what it means is plain. None if it is not."""
    value, is_single = value.rstrip(b"\0 "), DicomDictionary[tag][1] == "1"
    if vr in _PATTERNED:
        parts = [_repair_one(vr.decode(), part.strip()) for part in value.decode("latin-1").split("\\")]
        if None in parts or (is_single and len(parts) > 1):
            return None
        value = "\\".join(map(str, parts)).encode("latin-1")
        return value if value in _CHOICES.get(tag, [value]) else None
    if vr == b"UI":
        # Leading zeros stay, since other objects refer to the UID as it is.
        return value if re.fullmatch(rb"([0-9.]{1,64}(\\|\Z))*", value) else None
    # In other character sets, a byte is not a character.
    if vr in _FREE_TEXT and tag not in _IDENTIFIERS and value.isascii() and b"\x1b" not in value:
        limit = MAX_VALUE_LEN[vr.decode()]
        if vr in (b"ST", b"LT"):
            return value[:limit]
        value = re.sub(rb"[\x00-\x1f]", b" ", value.replace(b"\\", b"/") if is_single else value)
        return b"\\".join(part[:limit] for part in value.split(b"\\"))
    return value


def _repair_one(vr: str, text: str) -> str | None:
    if vr == "DS":
        text = text.replace(",", ".")
    if _is_valid(vr, text):
        return text
    if vr in ("DS", "IS"):
        try:
            number = float(text.replace(",", "."))
        except ValueError:
            return None
        if not math.isfinite(number):
            return None
        text = decimal(number) if vr == "DS" else str(round(number))
    elif vr == "DA":
        text = re.sub(r"^(\d{4})[-./](\d\d)[-./](\d\d)$", r"\1\2\3", text)
    elif vr == "TM":
        text = text.replace(":", "")
    elif vr == "AS":
        text = text.upper().zfill(4)
    elif vr == "CS":
        text = text.upper().replace("-", "_")
    return text if _is_valid(vr, text) else None


def _is_valid(vr: str, text: str) -> bool:
    try:
        validate_value(vr, text, config.RAISE)
    except ValueError:
        return False
    return True
