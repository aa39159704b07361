"""The log of logins, image views and changes."""

from collections.abc import Sequence

from sqlalchemy import or_, select
from sqlalchemy.orm import Session

from qa_monitor.store.tables.access import AuditRow


def record(session: Session, who: str, action: str, detail: str = "") -> None:
    session.add(AuditRow(who=who, action=action, detail=detail))


def entries(session: Session, *, containing: str = "", limit: int = 200) -> Sequence[AuditRow]:
    """Newest first."""
    columns = (AuditRow.who, AuditRow.action, AuditRow.detail)
    matches = or_(*(column.icontains(containing, autoescape=True) for column in columns))
    return session.scalars(select(AuditRow).where(matches).order_by(AuditRow.id.desc()).limit(limit)).all()
