"""A weekly report at a million exams, beside the same at a hundred thousand."""

import sys
from collections.abc import Iterator
from datetime import date, timedelta
from pathlib import Path

from benchmarks import Row, best_seconds
from benchmarks.site import fill
from qa_monitor.settings import Settings
from qa_monitor.store.database import open_database


def run(scratch: Path) -> Iterator[Row]:
    large, small = (_report_seconds(scratch / f"reports-{exams}", exams) for exams in (1_000_000, 100_000))
    yield Row("`report` of a week, 1,000,000 exams", large, "the same at 100,000", small, "s", "at most 2×")


def _report_seconds(data_dir: Path, exams: int) -> float:
    db = open_database(Settings(data_dir=data_dir))
    fill(db, exams)
    db.engine.dispose()
    days = "--from", str(date.today() - timedelta(6)), "--to", str(date.today())
    files = "--data-dir", str(data_dir), "--out", str(data_dir / "week.pdf")
    return best_seconds([sys.executable, "-m", "qa_monitor", "report", *days, *files])
