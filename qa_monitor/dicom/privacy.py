"""Takes a patient's identifiers out of the descriptions that staff type."""

import re
import unicodedata
from dataclasses import dataclass
from functools import lru_cache

from qa_monitor.dicom.headers import Header

# Phantoms and test patients are named with the words that their protocols use. Alone, these identify no one.
_CT_WORDS = re.compile(
    "abdomen|acr|adult|air|angio|ankle|body|bone|brain|calibration|cardiac|catphan|check|chest|colon|constancy"
    "|contrast|ct|daily|de|dose|dual|energy|fast|foot|gammex|hand|head|heart|high|hip|knee|liver|long|low|lung|monthly"
    "|neck|noise|pelvis|phantom|physics|qa|qc|routine|service|short|spectral|spine|stone|test|thorax|water|weekly",
    re.IGNORECASE,
)
_NAMES = ("PatientName", "OtherPatientNames", "PatientBirthName", "PatientMotherBirthName")
_NUMBERS = ("PatientID", "OtherPatientIDs", "AccessionNumber", "MedicalRecordLocator", "AdmissionID")
_MONTHS = ("jan", "feb", "mar", "apr", "may", "jun", "jul", "aug", "sep", "oct", "nov", "dec")
_LETTERS = re.compile(r"[^\W\d_]+")
_CAPITALISED_PARTS = re.compile(r"(?<=[a-z])(?=[A-Z])")
_SPELLED_OUT = str.maketrans({"ä": "ae", "ö": "oe", "ü": "ue", "æ": "ae", "ø": "oe", "å": "aa"})
_TELLING_LETTERS = 5
_MOST_NAMES = 8
_FIRST_UNSPACED_SCRIPT = "\u2e80"


@dataclass(frozen=True)
class Identifiers:
    names: tuple[str, ...]
    numbers: tuple[str, ...]
    birth_date: str

    @classmethod
    def of(cls, header: Header) -> "Identifiers":
        others = [item.text("PatientID") for item in header.items("OtherPatientIDsSequence")]
        return cls(
            names=tuple(name for keyword in _NAMES for name in header.texts(keyword))[:_MOST_NAMES],
            numbers=(*(number for keyword in _NUMBERS for number in header.texts(keyword)), *others),
            birth_date=re.sub(r"\D", "", header.text("PatientBirthDate")),
        )


@lru_cache(maxsize=256)
def scrub(text: str, patient: Identifiers) -> str:
    words = {word for name in patient.names for word in _LETTERS.findall(name) if not _CT_WORDS.fullmatch(word)}
    # Chinese, Japanese and Korean put no space around a name.
    unspaced = {word for word in words if word >= _FIRST_UNSPACED_SCRIPT}
    patterns = [*map(_number_pattern, sorted(filter(_identifies, patient.numbers), key=len, reverse=True))]
    patterns += [*_date_patterns(patient.birth_date), *map(re.escape, unspaced)]
    kept = re.sub("|".join(patterns), "", text, flags=re.IGNORECASE) if patterns else text

    # O'Brien and Van der Berg are also typed as one word.
    joined = {"".join(_LETTERS.findall(part)) for name in patient.names for part in re.split("[=^]", name)}
    words |= {word for word in joined if not _CT_WORDS.fullmatch(word)}
    spellings = {spelling for word in words if len(word) > 1 for spelling in _spellings(word)}
    spellings |= {first + second for first in spellings for second in spellings}

    def is_name(part: str) -> bool:
        """A short name must be the whole word, since it hides in too many others."""
        return not _CT_WORDS.fullmatch(part) and any(
            name == typed or (len(name) >= _TELLING_LETTERS and name in typed)
            for typed in _spellings(part)
            for name in spellings
        )

    def without_names(match: re.Match[str]) -> str:
        rest = "".join(part for part in _CAPITALISED_PARTS.split(match[0]) if not is_name(part))
        return "" if is_name(rest) else rest

    kept = _LETTERS.sub(without_names, kept)
    return (
        text
        if kept == text
        else " ".join(re.sub(r"\(\W*\)|(?<!\S)[-,;:/^_.]+(?!\S)", " ", kept).split()).strip("-,;:/^_ ")
    )


def _identifies(number: str) -> bool:
    return len(re.sub(r"[\W_]", "", number)) >= 3 and not _CT_WORDS.fullmatch(number)


def _number_pattern(number: str) -> str:
    """With or without its leading zeros and separators. A short one must stand alone."""
    characters = re.sub(r"[\W_]", "", number)
    significant = characters.lstrip("0") if len(characters.lstrip("0")) >= 5 else characters
    pattern = r"[-_./ ]?".join(map(re.escape, significant))
    return f"0*{pattern}" if len(significant) >= 5 else rf"(?<![^\W_]){pattern}(?![^\W_])"


def _date_patterns(yyyymmdd: str) -> list[str]:
    if len(yyyymmdd) != 8 or not 1 <= (number := int(yyyymmdd[4:6])) <= 12:
        return []
    year, day = f"(?:{yyyymmdd[:2]})?{yyyymmdd[2:4]}", f"0?{int(yyyymmdd[6:])}"
    month = f"(?:0?{number}|{_MONTHS[number - 1]}[a-z]*)"
    orders = [(year, month, day), (day, month, year), (month, day, year)]
    return [rf"(?<!\d){'[-./, 年月]{0,2}'.join(order)}日?(?!\d)" for order in orders]


def _spellings(word: str) -> set[str]:
    """Müller is also typed as MULLER and Mueller."""
    lower = word.casefold()
    forms = (unicodedata.normalize("NFKD", form) for form in (lower, lower.translate(_SPELLED_OUT)))
    return {"".join(c for c in form if not unicodedata.combining(c)) for form in forms}
