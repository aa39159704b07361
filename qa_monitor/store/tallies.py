"""Keeps the roll-ups in step with the exams."""

from collections.abc import Iterable, Sequence
from datetime import date, datetime, time
from operator import add, sub
from typing import Any

from sqlalchemy import bindparam, delete, insert, select, update
from sqlalchemy.orm import Session

from qa_monitor.store.selection import TARGETS, mask
from qa_monitor.store.tables.exams import ExamRow
from qa_monitor.store.tables.tallies import TallyRow

KEYS = ("protocol_id", "is_phantom", "model_version")
COUNTS = ("exams", "assessed", *(f"flagged_{name}" for name in TARGETS))
Key = tuple[int, bool, str]
Counts = tuple[int, ...]

_NOTHING: Counts = (0,) * len(COUNTS)
_MASKS = [mask(target) for target in TARGETS.values()]

# Built once, since every stored series runs them.
_TALLIES = TallyRow.metadata.tables[TallyRow.__tablename__]
_PLACE = [_TALLIES.c[name] == bindparam(f"at_{name}") for name in ("span", "start", "scanner_id")]
_ROW = [*_PLACE, *(_TALLIES.c[name] == bindparam(f"at_{name}") for name in KEYS)]
_STORED = select(*(_TALLIES.c[name] for name in (*KEYS, *COUNTS))).where(*_PLACE)
_ADD = update(_TALLIES).where(*_ROW).values({name: _TALLIES.c[name] + bindparam(f"by_{name}") for name in COUNTS})
_DROP_IF_EMPTY = delete(_TALLIES).where(*_ROW, _TALLIES.c.exams == 0)
_EXAMS = select(*(getattr(ExamRow, name) for name in KEYS), ExamRow.assessed, ExamRow.flags).where(
    ExamRow.scanner_id == bindparam("scanner_id"), ExamRow.acquired.between(bindparam("first"), bindparam("last"))
)


def retally(session: Session, scanner_id: int, day: date) -> None:
    """Call after any change to a scanner's exams of one day. Only the rows that differ are written."""
    session.flush()
    connection = session.connection()
    whole_day = {"first": datetime.combine(day, time.min), "last": datetime.combine(day, time.max)}
    counted = count(connection.execute(_EXAMS, {"scanner_id": scanner_id, **whole_day}))
    rows = connection.execute(_STORED, {"at_span": "day", "at_start": day, "at_scanner_id": scanner_id})
    stored = {row[: len(KEYS)]: row[len(KEYS) :] for row in rows}
    for key in counted.keys() | stored.keys():
        change = dict(zip(COUNTS, map(sub, counted.get(key, _NOTHING), stored.get(key, _NOTHING)), strict=True))
        if not any(change.values()):
            continue
        for span, start in span_starts(day).items():
            place = {"span": span, "start": start, "scanner_id": scanner_id, **dict(zip(KEYS, key, strict=True))}
            at = {f"at_{name}": value for name, value in place.items()}
            if not connection.execute(_ADD, at | {f"by_{name}": by for name, by in change.items()}).rowcount:
                connection.execute(insert(_TALLIES), place | change)
            elif key not in counted:
                connection.execute(_DROP_IF_EMPTY, at)


def span_starts(day: date) -> dict[str, date]:
    return {"day": day, "month": day.replace(day=1), "year": day.replace(month=1, day=1)}


def count(exams: Iterable[Sequence[Any]]) -> dict[Key, Counts]:
    """The `COUNTS` for each key, of exams given as their `KEYS`, whether they were assessed, and their flags."""
    totals: dict[Key, Counts] = {}
    for protocol_id, is_phantom, model_version, assessed, flags in exams:
        key = protocol_id, is_phantom, model_version
        one = (1, assessed, *(assessed and bool(flags & bits) for bits in _MASKS))
        totals[key] = tuple(map(add, totals.get(key, _NOTHING), one))
    return totals
