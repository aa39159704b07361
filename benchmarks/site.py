"""Fills a database with a made-up site, fast: ten scanners, thirty protocols, sixty exams a scanner a day."""

from datetime import UTC, date, datetime, time, timedelta
from itertools import groupby
from operator import add, itemgetter
from typing import Any

import numpy as np
from sqlalchemy import insert, text
from sqlalchemy.orm import Session

from qa_monitor.artefacts.results import Artefact
from qa_monitor.store.database import Database
from qa_monitor.store.tables.base import Base
from qa_monitor.store.tables.exams import ExamRow
from qa_monitor.store.tables.reviews import DrawRow, ReviewRow
from qa_monitor.store.tables.site import ProtocolRow, ScannerRow, SpellingRow
from qa_monitor.store.tables.tallies import TallyRow
from qa_monitor.store.tallies import COUNTS, KEYS, count, span_starts

SCANNERS, PROTOCOLS, EXAMS_A_DAY = 10, 30, 60
_REVIEW_CHANCE = {True: 0.08, False: 0.014}
"""About a hundred a week."""
_CHUNK_DAYS = 50


def fill(db: Database, exams: int, last_day: date | None = None) -> None:
    """Exams that end on `last_day` (today), with their roll-ups, draws and reviews, but no series or stacks."""
    rng = np.random.default_rng(0)
    a_day = SCANNERS * EXAMS_A_DAY
    first_day = (last_day or date.today()) - timedelta((exams - 1) // a_day)
    totals: dict[tuple[Any, ...], tuple[int, ...]] = {}
    with db.write() as session:
        _add_names(session)
        for start in range(0, exams, _CHUNK_DAYS * a_day):
            rows = _exams(np.arange(start, min(exams, start + _CHUNK_DAYS * a_day)), first_day, rng)
            _insert(session, ExamRow, rows)
            _add_reviews(session, rows, rng)
            _tally(rows, totals)
        columns = "span", "start", "scanner_id", *KEYS, *COUNTS
        _insert(session, TallyRow, [dict(zip(columns, (*key, *n), strict=True)) for key, n in totals.items()])
        if not db.is_sqlite:
            session.execute(text("SELECT setval('exams_id_seq', :last)"), {"last": exams})


def _add_names(session: Session) -> None:
    scanners = [f"CT {number}" for number in range(1, SCANNERS + 1)]
    protocols = [f"Protocol {number}" for number in range(1, PROTOCOLS + 1)]
    _insert(session, ScannerRow, [{"label": name, "name": name} for name in scanners])
    _insert(session, ProtocolRow, [{"name": name} for name in protocols])
    _insert(session, SpellingRow, [{"text": name, "protocol_id": i} for i, name in enumerate(protocols, start=1)])


def _exams(numbers: np.ndarray, first_day: date, rng: np.random.Generator) -> list[dict[str, Any]]:
    size, popularity = len(numbers), 1 / np.arange(3, PROTOCOLS + 3)
    protocol = 1 + rng.choice(PROTOCOLS, size, p=popularity / popularity.sum())
    assessed = rng.random(size) > 0.01
    rates = 0.005 + 0.01 * ((protocol[:, None] + np.arange(len(Artefact))) % 5)
    minutes = numbers // (SCANNERS * EXAMS_A_DAY) * 1440 + numbers % EXAMS_A_DAY * 24
    acquired = np.datetime64(datetime.combine(first_day, time.min)) + minutes.astype("timedelta64[m]")
    columns = {
        "id": numbers + 1,
        "scanner_id": 1 + numbers // EXAMS_A_DAY % SCANNERS,
        "protocol_id": protocol,
        "spelling_id": protocol,
        "acquired": acquired,
        "assessed": assessed,
        "flags": (rng.random(rates.shape) < rates) @ [artefact.bit for artefact in Artefact] * assessed,
        "model_version": np.where(assessed, "made-up", ""),
        "ctdi_vol_mgy": rng.lognormal(2 + protocol % 3 / 4, 0.3),
        "noise_hu": rng.normal(12, 1.5, size),
        "water_equivalent_diameter_mm": rng.normal(290, 35, size),
        "off_centre_mm": rng.rayleigh(12, size),
        "above_isocentre_mm": rng.normal(-8, 12, size),
    }
    alike = {"is_phantom": False, "kvp": 120.0, "kernel": "Standard", "thickness_mm": 3.0}
    rows = [dict(zip(columns, row, strict=True)) for row in zip(*(c.tolist() for c in columns.values()), strict=True)]
    return [
        row | alike | {"study_uid": f"2.25.{row['id']}", "received": row["acquired"].replace(tzinfo=UTC)}
        for row in rows
    ]


def _add_reviews(session: Session, exams: list[dict[str, Any]], rng: np.random.Generator) -> None:
    draws, reviews = [], []
    for exam, (luck, place) in zip(exams, rng.random((len(exams), 2)).tolist(), strict=True):
        flags, chance = exam["flags"], _REVIEW_CHANCE[bool(exam["flags"])]
        if exam["assessed"]:
            turn = {"flagged": bool(flags), "chance": chance, "chosen": luck < chance, "place": place}
            draws.append({"exam_id": exam["id"], "drawn": exam["received"], **turn})
            if luck < chance and place < 0.9:
                present = flags if place < 0.6 else Artefact.MOTION.bit * (place > 0.88)
                verdict = {"flags": flags, "present": present, "expected": present & Artefact.METAL.bit}
                reviews.append({"exam_id": exam["id"], "reviewer": "made-up", "reviewed": exam["received"], **verdict})
    _insert(session, DrawRow, draws)
    _insert(session, ReviewRow, reviews)


def _tally(exams: list[dict[str, Any]], totals: dict[tuple[Any, ...], tuple[int, ...]]) -> None:
    for (scanner_id, day), group in groupby(exams, lambda exam: (exam["scanner_id"], exam["acquired"].date())):
        for key, numbers in count(map(itemgetter(*KEYS, "assessed", "flags"), group)).items():
            for span_and_start in span_starts(day).items():
                at = *span_and_start, scanner_id, *key
                totals[at] = tuple(map(add, totals[at], numbers)) if at in totals else numbers


def _insert(session: Session, table: type[Base], rows: list[dict[str, Any]]) -> None:
    if rows:
        session.connection().execute(insert(table), rows)
