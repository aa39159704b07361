"""When an image was acquired."""

import re
from datetime import date, datetime, time, timedelta, timezone
from zoneinfo import ZoneInfo

from qa_monitor.clock import wall_clock
from qa_monitor.dicom.headers import Header

_DATE = re.compile(r"(\d{4})[-./]?(\d\d)[-./]?(\d\d)")
_TIME = re.compile(r"(\d\d?):(\d\d)(?::(\d\d))?|(\d\d)(\d\d)?(\d\d)?")
_UTC_OFFSET = re.compile(r"([-+])([01]\d)([0-5]\d)$")
# Anonymisers write years such as 1900 and 0001 where they mean no date.
_YEARS = range(1972, 2200)
_LEVELS = ("Acquisition", "Series", "Content", "Study")


def acquired(header: Header, zone: ZoneInfo | None) -> datetime | None:
    """On the wall clock of `zone` if the header states its own offset, else as the scanner's clock showed it."""
    stamp = header.text("FrameAcquisitionDateTime") or header.text("AcquisitionDateTime")
    day, clock = _date(stamp), _time(stamp[8:])
    moment = datetime.combine(day, clock) if day and clock is not None else _from_dates_and_times(header, day)
    offset = _UTC_OFFSET.search(stamp) or _UTC_OFFSET.search(header.text("TimezoneOffsetFromUTC"))
    if moment and offset and zone:
        sign, hours, minutes = offset.groups()
        east = timedelta(hours=int(sign + hours), minutes=int(sign + minutes))
        return wall_clock(moment.replace(tzinfo=timezone(east)), zone)
    return moment


def _from_dates_and_times(header: Header, known_day: date | None) -> datetime | None:
    clocks = (_time(header.text(f"{level}Time")) for level in _LEVELS)
    clock = next((clock for clock in clocks if clock is not None), time())
    for level in _LEVELS:
        if day := _date(header.text(f"{level}Date")) or known_day:
            moment = datetime.combine(day, clock)
            began = datetime.combine(day, _time(header.text(f"{level}Time")) or clock)
            # The date is that of a study that began before midnight.
            return moment + timedelta(days=1) if began - moment > timedelta(hours=12) else moment
    return None


def _date(text: str) -> date | None:
    try:
        day = date(*map(int, match.groups())) if (match := _DATE.match(text)) else None
    except ValueError:
        return None
    return day if day and day.year in _YEARS else None


def _time(text: str) -> time | None:
    if not (match := _TIME.match(text)):
        return None
    hour, minute, second = [*(int(part) for part in match.groups() if part), 0, 0][:3]
    return time(hour, minute, min(second, 59)) if hour < 24 and minute < 60 else None
