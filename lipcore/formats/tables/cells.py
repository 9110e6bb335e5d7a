"""What the text of one cell can be."""

import re
import unicodedata
from decimal import Decimal

BLANK, NUMBER, TIME, TEXT = range(4)

NO_LABEL = frozenset({"", "na", "n/a", "#n/a", "<na>", "nan", "null"})
NO_NUMBER = NO_LABEL | {"none", "nat", "-nan", "-", "--", "–", "—", "?", "\\n"}
TRUTH = {"true": True, "false": False}

_MONTH = r"(?:jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*\.?"
_DAY = r"\d\d?(?:st|nd|rd|th|\.)?"
DIGIT_DATE = re.compile(r"(\d{4}|\d\d?)([-/.])(\d\d?)\2(\d{4}|\d\d?)(?=$|[ T,_])", re.ASCII)
OTHER_DATE = re.compile(
    rf"\d{{8}}[T ]\d|(?:[a-z]+,? )?(?:{_DAY}[ -]?{_MONTH}[ ,-]*\d\d|{_MONTH}[ -]{_DAY}[ ,-]+\d\d)|\d{{4}}-\d\d$",
    re.ASCII | re.IGNORECASE,
)
CLOCK = re.compile(r"(\d\d?):(\d\d)(?::(\d\d))?(?:\.\d+)? ?([ap]m)?(?:Z|[+-]\d\d:?\d\d)?", re.ASCII | re.IGNORECASE)

_NUMBER = re.compile(r"[-+]?(?:[.,]?\d[\d.,' ’]*(?:e[-+]?\d+)?|inf|infinity)", re.ASCII)
_LONGEST = 100
_WHOLE_WITH_POINT = re.compile(r"-?(?:0|[1-9]\d*)[.,]0+|-?\d(?:\.\d+)?[eE]\+\d\d?", re.ASCII)


def plain_number(text: str) -> str:
    """With ordinary digits, spaces and minus signs, in lower case."""
    return (text if text.isascii() else unicodedata.normalize("NFKC", text).replace("−", "-")).lower()


def kind_of(text: str) -> int:
    if len(text) > _LONGEST:
        return TEXT
    if DIGIT_DATE.match(text):
        return TIME
    if _NUMBER.fullmatch(plain := plain_number(text)) or plain in TRUTH:
        return NUMBER
    if text.lower() in NO_NUMBER:
        return BLANK
    return TIME if OTHER_DATE.match(text) or CLOCK.fullmatch(text) else TEXT


def as_id(text: str) -> str:
    """An id is text, so 007 is not 7. But a program that stores 773869 as a float writes 773869.0 or 7.73869e+05."""
    if len(text) <= _LONGEST and _WHOLE_WITH_POINT.fullmatch(text):
        number = Decimal(text.replace(",", "."))
        if number == int(number):
            return str(int(number))
    return text


def is_whole(text: str) -> bool:
    return bool(re.fullmatch(r"-?[0-9]{1,20}", as_id(text)))


def plain_name(name: str) -> str:
    """A column's name without its case, its punctuation and a unit in brackets."""
    return re.sub(r"[\W_]+", "", re.split(r"[(\[]", name, maxsplit=1)[0].casefold())
