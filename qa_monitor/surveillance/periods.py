"""Periods are calendar days on the site's wall clock, so a clock change can neither skip nor repeat one."""

import calendar
from datetime import date, timedelta
from enum import StrEnum


class Period(StrEnum):
    DAY = "day"
    WEEK = "week"
    MONTH = "month"

    @property
    def label(self) -> str:
        return {"day": "Daily", "week": "Weekly", "month": "Monthly"}[self]

    def start(self, day: date) -> date:
        """Of the period that holds the day. A week starts on Monday."""
        return day - timedelta({"day": 0, "week": day.weekday(), "month": day.day - 1}[self])

    def last(self, start: date) -> date:
        days = {"day": 1, "week": 7, "month": calendar.monthrange(start.year, start.month)[1]}[self]
        return start + timedelta(days - 1)

    @property
    def span(self) -> str:
        """The coarsest roll-up that never straddles two periods."""
        return "month" if self is Period.MONTH else "day"
