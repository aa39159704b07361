"""Reads the roll-ups."""

import re
from collections.abc import Iterator, Sequence
from datetime import date, timedelta
from functools import lru_cache
from typing import Any

from sqlalchemy import ColumnElement, Row, and_, func, or_, select
from sqlalchemy.orm import Session

from qa_monitor.store.selection import Selection, Target
from qa_monitor.store.tables.site import COUNTED_STATES, ProtocolRow, ScannerRow
from qa_monitor.store.tables.tallies import TallyRow
from qa_monitor.store.tallies import span_starts

AnyRow = Row[*tuple[Any, ...]]

_SPANS = ("year", "month", "day")
_LONGEST_DAYS = {"year": 366, "month": 31, "day": 1}
_LAST_DAY = date(9000, 12, 31)


def counts(
    session: Session, selection: Selection, by: Sequence[str], targets: Sequence[Target], coarsest: str = "year"
) -> Sequence[AnyRow]:
    """Rows of the columns `by`, then exams, assessed, and the number flagged for each target."""
    keys = [getattr(TallyRow, name) for name in by]
    sums = [func.sum(getattr(TallyRow, name)) for name in ("exams", "assessed", *(f"flagged_{t}" for t in targets))]
    first, last = (min(day, _LAST_DAY) for day in (selection.first or date.min, selection.last or date.max))
    days = or_(*_cover(first, last + timedelta(1), _SPANS[_SPANS.index(coarsest) :]))
    query = select(*keys, *sums).where(days, *selection.where(TallyRow)).group_by(*keys).having(func.count() > 0)
    return session.connection().execute(query).all()


def _cover(first: date, end: date, spans: Sequence[str]) -> Iterator[ColumnElement[bool]]:
    """The fewest whole spans that make up the days from `first` until `end`."""
    if first >= end:
        return
    span, *finer = spans
    low, high = span_starts(first)[span], span_starts(end)[span]
    if low < first:
        low = span_starts(low + timedelta(_LONGEST_DAYS[span]))[span]
    if low >= high:
        yield from _cover(first, end, finer)
        return
    yield and_(TallyRow.span == span, TallyRow.start >= low, TallyRow.start < high)
    yield from _cover(first, low, finer)
    yield from _cover(high, end, finer)


def first_and_last_day(session: Session) -> tuple[date | None, date | None]:
    days = select(TallyRow.start).where(TallyRow.span == "day").limit(1)
    return session.scalar(days.order_by(TallyRow.start)), session.scalar(days.order_by(TallyRow.start.desc()))


def scanner_names(session: Session) -> dict[int, str]:
    return dict(session.execute(select(ScannerRow.id, ScannerRow.name)).all())


def counted_scanners(session: Session) -> dict[int, str]:
    """Names by id, in the order of the names."""
    counted = ScannerRow.state.in_(COUNTED_STATES), ScannerRow.merged_into_id.is_(None)
    rows = session.execute(select(ScannerRow.id, ScannerRow.name).where(*counted))
    return dict(sorted(rows, key=lambda row: name_order(row.name)))


@lru_cache(maxsize=10_000)
def name_order(name: str | None) -> str:
    """A key by which CT 2 comes before CT 10."""
    return re.sub(r"\d+", lambda digits: digits[0].zfill(20), (name or "").casefold())


def protocol_names(session: Session) -> dict[int, str]:
    return dict(session.execute(select(ProtocolRow.id, ProtocolRow.name)).all())
