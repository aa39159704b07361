"""Tables for spreadsheets, in which text from a header stays text."""

import codecs
import csv
import io
import re
from collections.abc import Iterable, Sequence
from typing import Any, BinaryIO

from qa_monitor.surveillance.prevalence import Prevalence

# Where the list separator is a semicolon, a spreadsheet starts a new cell after one, quoted or not.
_FORMULA = re.compile(r"(?:^|(?<=;))(?=[\s\"]*[=+\-@＝＋－＠])")
_CONTROL = re.compile(r"[\x00-\x1f\x7f-\x9f\u2028\u2029\ufffe\uffff]")


def plain(text: str | None) -> str:
    """On one line, and without the control characters that a mail header or an SVG can't hold."""
    return _CONTROL.sub(" ", text or "")


def prevalence_csv(rows: Iterable[Prevalence]) -> bytes:
    return csv_bytes([row.as_record() for row in rows])


def csv_bytes(records: Sequence[dict[str, Any]]) -> bytes:
    file = io.BytesIO()
    write_csv(file, records[0] if records else ["no exams"], (record.values() for record in records))
    return file.getvalue()


def write_csv(file: BinaryIO, columns: Iterable[str], rows: Iterable[Iterable[Any]]) -> None:
    """UTF-8 with a byte-order mark, without which Excel guesses another encoding."""
    writer = csv.writer(codecs.getwriter("utf-8-sig")(file))
    writer.writerow(columns)
    writer.writerows([_FORMULA.sub("'", plain(v)) if isinstance(v, str) else v for v in row] for row in rows)
