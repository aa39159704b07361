"""Making one scanner of two, as after a change of serial number or station name."""

from datetime import date

from sqlalchemy import ColumnElement, PrimaryKeyConstraint, UniqueConstraint, delete, exists, select, update
from sqlalchemy.orm import Session, aliased

from qa_monitor.clock import utc_now
from qa_monitor.errors import InputError
from qa_monitor.store.exams import derive_exam
from qa_monitor.store.scanners import get_scanner
from qa_monitor.store.tables.alerts import AlertRow
from qa_monitor.store.tables.base import Base
from qa_monitor.store.tables.exams import ExamRow
from qa_monitor.store.tables.reports import ScheduleRow
from qa_monitor.store.tables.reviews import ReviewRow
from qa_monitor.store.tables.site import COUNTED_STATES, ScannerRow, ScannerState
from qa_monitor.store.tables.tallies import TallyRow
from qa_monitor.store.tallies import retally


def merge_scanners(session: Session, scanner_id: int, into_id: int) -> None:
    """All that one scanner has, and all that it sends from now on, belongs to the other."""
    if scanner_id == into_id:
        raise InputError("A scanner can't be merged into itself.")
    merged, kept = get_scanner(session, scanner_id), get_scanner(session, into_id)
    days = {day for _, day in days_of(session, ExamRow.scanner_id == scanner_id)}
    session.execute(delete(TallyRow).where(TallyRow.scanner_id == scanner_id))

    twin = aliased(ExamRow)
    on_both = select(ExamRow, twin).join(twin, twin.study_uid == ExamRow.study_uid)
    for exam, into in session.execute(
        on_both.where(ExamRow.scanner_id == scanner_id, twin.scanner_id == into_id)
    ).all():
        merge_exams(session, exam, into)

    move_references(session, ScannerRow, scanner_id, into_id)
    for table in (AlertRow, ScheduleRow):
        for row_id, ids in session.execute(select(table.id, table.scanner_ids)).all():
            if scanner_id in ids:
                moved = sorted({*ids, into_id} - {scanner_id})
                session.execute(update(table).where(table.id == row_id).values(scanner_ids=moved))
    if merged.state == ScannerState.CONFIRMED or (merged.state in COUNTED_STATES and kept.state not in COUNTED_STATES):
        kept.state = merged.state
    merged.merged_into_id, merged.state = into_id, ScannerState.IGNORED
    for day in days:
        retally(session, into_id, day)


def days_of(session: Session, exams: ColumnElement[bool]) -> set[tuple[int, date]]:
    """The scanner-days whose tallies hold these exams."""
    rows = session.execute(select(ExamRow.scanner_id, ExamRow.acquired).where(exams))
    return {(scanner_id, acquired.date()) for scanner_id, acquired in rows}


def move_references(session: Session, target: type[Base], old_id: int, new_id: int) -> None:
    """Repoints every foreign key, in any table. Where both have a row and only one may, that of `new_id` stays."""
    session.flush()
    for table in Base.metadata.sorted_tables:
        unique = [c.columns for c in table.constraints if isinstance(c, PrimaryKeyConstraint | UniqueConstraint)]
        for column in (key.parent for key in table.foreign_keys if key.column.table is target.__table__):
            for columns in (columns for columns in unique if column.name in columns):
                other = table.alias()
                same = (other.c[c.name] == (new_id if c is column else c) for c in columns)
                session.execute(delete(table).where(column == old_id, exists().where(*same)))
            session.execute(update(table).where(column == old_id).values({column: new_id}))


def merge_exams(session: Session, exam: ExamRow, into: ExamRow) -> None:
    # An exam has one current review. The other half's are kept as history.
    its_reviews = update(ReviewRow).where(ReviewRow.exam_id == exam.id, ReviewRow.undone.is_(None))
    session.execute(its_reviews.values(current=False, undone=utc_now(), undone_by="a merge of scanners"))
    move_references(session, ExamRow, exam.id, into.id)
    into.on_hold |= exam.on_hold
    session.delete(exam)
    derive_exam(session, into)
