"""Forgetting: a whole study on request, and review images with age."""

from datetime import datetime

from sqlalchemy import delete, select, text
from sqlalchemy.orm import Session

from qa_monitor.store.database import Database
from qa_monitor.store.tables.exams import ExamRow, SeriesRow, StackRow
from qa_monitor.store.tallies import retally

_BATCH = 5000


def keys_of_study(session: Session, study_uid: str) -> tuple[list[str], list[str]]:
    """Those of its series, and of its stacks."""
    series = select(SeriesRow.key).where(SeriesRow.study_uid == study_uid)
    stacks = select(StackRow.key).join(StackRow.exam).where(ExamRow.study_uid == study_uid)
    return list(session.scalars(series)), list(session.scalars(stacks))


def delete_study(session: Session, study_uid: str) -> None:
    """All other rows that tell of the study hang on its exams or series, and go with them."""
    exams = session.execute(select(ExamRow.scanner_id, ExamRow.acquired).where(ExamRow.study_uid == study_uid)).all()
    session.execute(delete(ExamRow).where(ExamRow.study_uid == study_uid))
    session.execute(delete(SeriesRow).where(SeriesRow.study_uid == study_uid))
    for scanner_id, acquired in exams:
        retally(session, scanner_id, acquired.date())


def flush_deleted_pages(db: Database) -> None:
    """SQLite zeroes what is deleted, but older copies of those pages stay in its log until that is emptied."""
    if db.is_sqlite:
        with db.engine.connect() as connection:
            connection.execute(text("PRAGMA wal_checkpoint(TRUNCATE)"))


def stacks_with_old_review_images(session: Session, before: datetime) -> list[StackRow]:
    """A batch of them. Exams on hold and phantoms keep theirs."""
    old = select(StackRow).join(StackRow.exam).where(StackRow.review_images_from < before)
    return list(session.scalars(old.where(~ExamRow.on_hold, ~ExamRow.is_phantom).limit(_BATCH)))
