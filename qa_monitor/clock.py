"""Two kinds of time. The service's own events are in UTC; acquisitions are on the site's wall clock, with no zone."""

from datetime import UTC, datetime
from zoneinfo import ZoneInfo


def utc_now() -> datetime:
    return datetime.now(UTC)


def wall_clock(moment: datetime, zone: ZoneInfo) -> datetime:
    """What the site's clocks showed at an aware moment."""
    return moment.astimezone(zone).replace(tzinfo=None)
