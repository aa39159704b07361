"""Many rows at once, for the demo's history. The caller keeps the tallies in step."""

from collections.abc import Sequence
from datetime import datetime
from typing import Any

from sqlalchemy import func, insert, select
from sqlalchemy.orm import Session

from qa_monitor.store.tables.base import Base
from qa_monitor.store.tables.exams import ExamRow
from qa_monitor.store.tables.reviews import DrawRow


def insert_rows(session: Session, table: type[Base], rows: Sequence[dict[str, Any]]) -> list[int]:
    """Gives their ids, in order. All rows have the same keys."""
    if not rows:
        return []
    statement = insert(table).returning(table.__table__.c.id)
    # Ids rise in the order of insertion, whatever order they come back in.
    return sorted(session.connection().scalars(statement, rows))


def acquired_range(session: Session, scanner_ids: Sequence[int]) -> tuple[datetime, datetime] | None:
    ends = select(func.min(ExamRow.acquired), func.max(ExamRow.acquired)).where(ExamRow.scanner_id.in_(scanner_ids))
    first, last = session.execute(ends).one()
    return (first, last) if first else None


def drawn_at(session: Session, moment: datetime) -> list[tuple[int, int]]:
    """The id and flags of each exam that one draw chose for review."""
    chosen = select(ExamRow.id, ExamRow.flags).join(DrawRow).where(DrawRow.chosen, DrawRow.drawn == moment)
    return [(exam_id, flags) for exam_id, flags in session.execute(chosen)]
