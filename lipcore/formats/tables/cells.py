"""Classifies the text of one cell as blank, a number, a time or text, and normalises ids and column names."""

import re
import unicodedata
from decimal import Decimal

BLANK, NUMBER, TIME, TEXT = range(4)

NO_LABEL = frozenset({"", "na", "n/a", "#n/a", "<na>", "nan", "null"})
NO_NUMBER = NO_LABEL | {"none", "nat", "-nan", "-", "--", "–", "—", "?", "\\n"}
BOOLEANS = {"true": True, "false": False}

_MONTH = r"(?:jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*\.?"
_DAY = r"\d\d?(?:st|nd|rd|th|\.)?"
DIGIT_DATE = re.compile(r"(\d{4}|\d\d?)([-/.])(\d\d?)\2(\d{4}|\d\d?)(?=$|[ T,_])", re.ASCII)
OTHER_DATE = re.compile(
    rf"\d{{8}}[T ]\d|(?:[a-z]+,? )?(?:{_DAY}[ -]?{_MONTH}[ ,-]*\d\d|{_MONTH}[ -]{_DAY}[ ,-]+\d\d)|\d{{4}}-\d\d$",
    re.ASCII | re.IGNORECASE,
)
_CLOCK = r"\d\d?:\d\d(?::\d\d)?(?:\.\d+)? ?(?:[ap]m)?"
CLOCK = re.compile(
    rf"{_CLOCK}(?: [-–] {_CLOCK})?(?:Z|[+-]\d\d:?\d\d| ?(?-i:[A-Z]{{2,3}}[TZ]|UTC))?", re.ASCII | re.IGNORECASE
)

_NUMBER = re.compile(r"[-+]?(?:[.,]?\d[\d.,' ’]*(?:e[-+]?\d+)?|inf|infinity)", re.ASCII)
_MAX_CELL_LENGTH = 100
_INTEGER_AS_FLOAT = re.compile(r"-?(?:0|[1-9]\d*)[.,]0+|-?\d(?:\.\d+)?[eE]\+\d\d?", re.ASCII)


def normalise_number(text: str) -> str:
    """Convert Unicode digits, spaces and minus signs to ASCII, in lower case."""
    return (text if text.isascii() else unicodedata.normalize("NFKC", text).replace("−", "-")).lower()


def plain_spaces(text: str) -> str:
    """Replace the no-break spaces that web pages and recent locales write in a time."""
    return text.replace("\N{NO-BREAK SPACE}", " ").replace("\N{NARROW NO-BREAK SPACE}", " ")


def cell_kind(text: str) -> int:
    if len(text) > _MAX_CELL_LENGTH:
        return TEXT
    text = plain_spaces(text)
    if DIGIT_DATE.match(text):
        return TIME
    if _NUMBER.fullmatch(normalised := normalise_number(text)) or normalised in BOOLEANS:
        return NUMBER
    if text.lower() in NO_NUMBER:
        return BLANK
    return TIME if OTHER_DATE.match(text) or CLOCK.fullmatch(text) else TEXT


def as_id(text: str) -> str:
    """Normalise a node id. Ids are text, so 007 is not 7, but 773869.0 and 7.73869e+05 both become 773869."""
    if not text.isdigit() and len(text) <= _MAX_CELL_LENGTH and _INTEGER_AS_FLOAT.fullmatch(text):
        number = Decimal(text.replace(",", "."))
        if number == int(number):
            return str(int(number))
    return text


def is_integer(text: str) -> bool:
    return bool(re.fullmatch(r"-?[0-9]{1,20}", as_id(text)))


def normalise_name(name: str) -> str:
    """Return a column name in lower case, without punctuation or a unit in brackets."""
    return re.sub(r"[\W_]+", "", re.split(r"[(\[]", name, maxsplit=1)[0].casefold())


def words_of(name: str) -> list[str]:
    """Split a column name into lower-case words and numbers: `fromBus_1` gives from, bus and 1."""
    return re.findall(r"[^\W\d_]+|\d+", re.sub(r"(?<=[a-z])(?=[A-Z])", " ", name[:_MAX_CELL_LENGTH]).casefold())


def natural_key(name: str) -> tuple[list[tuple[int, str]], str]:
    """Return a key for natural sorting, which puts s2 before s10."""
    parts = re.split(r"([0-9]+)", name)
    return [
        (len(part.lstrip("0")), part.lstrip("0")) if index % 2 else (0, part) for index, part in enumerate(parts)
    ], name
