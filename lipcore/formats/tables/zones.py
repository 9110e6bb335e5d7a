"""Time zones, by their names and by abbreviations such as CEST."""

import re
from datetime import datetime, timedelta, timezone
from zoneinfo import ZoneInfo, ZoneInfoNotFoundError

from lipcore.errors import InputError, show
from lipcore.formats.reading import ReadContext

ABBREVIATION = re.compile(r"(?:(?<=\d)|(?<=[AaPp][Mm])) ?\(?(?![AP]M)([A-Z]{3,5})\)?(?=(?<=[A-Z]) \d{4}$|$)")
_FROM_GREENWICH = re.compile(r" ?\(?(?:UTC|GMT) ?([+-])(\d\d?):?(\d\d)?\b\)?")

_NAMES_BY_HOURS = {
    -10: "HST",
    -9: "AKST",
    -8: "PST AKDT",
    -7: "MST PDT",
    -6: "MDT",
    -5: "EST CDT",
    -4: "EDT",
    0: "UTC GMT WET",
    1: "CET MEZ WEST BST",
    2: "CEST MESZ EET SAST",
    3: "EEST MSK",
    8: "AWST HKT SGT",
    9: "JST KST",
    9.5: "ACST",
    10: "AEST",
    10.5: "ACDT",
    11: "AEDT",
    12: "NZST",
    13: "NZDT",
}
"""CST, IST and AST are left out, since each is in wide use for several offsets."""

OFFSETS = {name: timedelta(hours=hours) for hours, names in _NAMES_BY_HOURS.items() for name in names.split()}


class UnknownZoneError(Exception):
    """Its text continues a sentence about a cell."""


def zone_of(context: ReadContext) -> ZoneInfo | None:
    """Return the zone in the options, or else the one that the training data was read in."""
    name = context.options.time_zone or context.remembered.time_zone
    try:
        return ZoneInfo(name) if name else None
    except (ZoneInfoNotFoundError, ValueError, OSError):
        raise InputError(f"time_zone is {show(name)}, which is not known. Use a name such as Europe/Paris.") from None


def with_fixed_offset(moment: datetime) -> datetime:
    """Replace a time's zone with its UTC offset, since Python compares two times in one zone by the wall clock."""
    return moment.replace(tzinfo=timezone(moment.utcoffset() or timedelta()), fold=0)


def with_iso_offset(text: str) -> str:
    """Write GMT+2 as +02:00. pandas would give it the opposite sign, as POSIX does."""
    return _FROM_GREENWICH.sub(lambda offset: f"{offset[1]}{offset[2]:0>2}:{offset[3] or '00'}", text)


def in_named_zone(moment: datetime, abbreviation: str, zone: ZoneInfo | None) -> datetime:
    """Give a time the offset that an abbreviation has in `zone`, or else the one that it usually has."""
    if moment.tzinfo:
        return moment
    for fold in (0, 1) if zone else ():
        if (local := moment.replace(tzinfo=zone, fold=fold)).tzname() == abbreviation:
            return with_fixed_offset(local)
    if abbreviation not in OFFSETS:
        raise UnknownZoneError(
            f"but {abbreviation} does not name one time zone. Set time_zone to a zone that uses it at that time, such "
            "as America/Chicago for CST, or write the offset, as in -06:00."
        )
    return moment.replace(tzinfo=timezone(OFFSETS[abbreviation]))
