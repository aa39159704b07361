"""How often each artefact occurs: the flag rate, and the prevalence that reviews correct it to."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import date, timedelta
from operator import add
from typing import Any

from sqlalchemy.orm import Session

from qa_monitor.store.counts import counts, first_and_last_day, name_order, protocol_names, scanner_names
from qa_monitor.store.reviews import sampled_verdicts
from qa_monitor.store.selection import Group, Selection, Target, mask
from qa_monitor.surveillance.estimates import Estimate, Stratum, corrected_prevalence, wilson
from qa_monitor.surveillance.periods import Period

USUAL_DAYS = 90
SMALL_SITE_EXAMS = 5000

_Place = tuple[Any, Any, Any]
"""The period's start, the scanner and the protocol. Each is None where rows are not split by it."""


@dataclass(frozen=True)
class Prevalence:
    target: Target
    start: date | None
    scanner_id: int | None
    scanner: str | None
    protocol_id: int | None
    protocol: str | None
    exams: int
    assessed: int
    flagged: int
    reviewed: int
    corrected: Estimate | None
    """None while the reviews are too few."""

    @property
    def flag_rate(self) -> Estimate | None:
        """Among the exams that were assessed, if any were."""
        return wilson(self.flagged, self.assessed)

    @property
    def not_assessed_share(self) -> float:
        return 1 - self.assessed / self.exams

    def as_record(self) -> dict[str, Any]:
        record: dict[str, Any] = {
            "start": self.start and self.start.isoformat(),
            "scanner_id": self.scanner_id,
            "scanner": self.scanner,
            "protocol_id": self.protocol_id,
            "protocol": self.protocol,
            "artefact": self.target.value,
            "exams": self.exams,
            "assessed": self.assessed,
            "not_assessed_share": round(self.not_assessed_share, 6),
            "flagged": self.flagged,
            "reviewed": self.reviewed,
        }
        for name, estimate in (("flag_rate", self.flag_rate), ("prevalence", self.corrected)):
            record[name] = estimate and round(estimate.value, 6)
            record[f"{name}_low"] = estimate and round(estimate.low, 6)
            record[f"{name}_high"] = estimate and round(estimate.high, 6)
        return record


def default_days(session: Session, today: date) -> tuple[date, date]:
    """The last 90 days with exams. A small site, which may be trying old scans, gets its whole history."""
    first, last = first_and_last_day(session)
    if first is None or last is None:
        return today - timedelta(USUAL_DAYS - 1), today
    if sum(exams for exams, _ in counts(session, Selection(), (), ())) < SMALL_SITE_EXAMS:
        return min(first, today - timedelta(USUAL_DAYS - 1)), max(last, today)
    return min(last, today) - timedelta(USUAL_DAYS - 1), today


def prevalence(
    session: Session,
    selection: Selection,
    targets: Sequence[Target] = (Group.ANY,),
    *,
    by_scanner: bool = False,
    by_protocol: bool = False,
    period: Period | None = None,
) -> list[Prevalence]:
    """One row for each target in each period, scanner and protocol that has exams, in that order."""
    splits = {"start": period, "scanner_id": by_scanner, "protocol_id": by_protocol}
    by = [name for name, wanted in splits.items() if wanted]

    def place(day: Any, scanner_id: int | None, protocol_id: int | None) -> _Place:
        return period and period.start(day), scanner_id if by_scanner else None, protocol_id if by_protocol else None

    totals: dict[_Place, Sequence[int]] = {}
    for row in counts(session, selection, by, (Group.ANY, *targets), period.span if period else "year"):
        at, numbers = place(*map(dict(zip(by, row, strict=False)).get, splits)), row[len(by) :]
        totals[at] = list(map(add, totals[at], numbers)) if at in totals else numbers
    verdicts = defaultdict(list)
    for verdict in sampled_verdicts(session, selection):
        verdicts[place(verdict.acquired.date(), verdict.scanner_id, verdict.protocol_id)].append(verdict)

    scanners, protocols = scanner_names(session), protocol_names(session)
    rows = []
    for at, (exams, assessed, flagged_any, *each) in totals.items():
        (start, scanner_id, protocol_id), reviews = at, verdicts[at]
        where = start, scanner_id, scanners.get(scanner_id), protocol_id, protocols.get(protocol_id)
        for target, flagged in zip(targets, each, strict=True):
            corrected = correct(target, flagged, flagged_any, assessed, reviews)
            rows.append(Prevalence(target, *where, exams, assessed, flagged, len(reviews), corrected))
    return sorted(rows, key=lambda row: (row.start or date.min, name_order(row.scanner), name_order(row.protocol)))


def correct(
    target: Target, flagged: int, flagged_any: int, assessed: int, verdicts: Sequence[Sequence[Any]]
) -> Estimate | None:
    """Exams flagged for another class are a stratum of their own, since they are reviewed more than the unflagged."""
    if not verdicts:
        return None
    for_this, for_another, unflagged = Stratum(flagged), Stratum(flagged_any - flagged), Stratum(assessed - flagged_any)
    flag_bits = mask(target)
    for *_, flags, present, expected, chance in verdicts:
        stratum = for_this if flags & flag_bits else for_another if flags else unflagged
        stratum.add(bool(present and present & mask(target, expected)), chance)
    return corrected_prevalence(for_this, for_another, unflagged)
