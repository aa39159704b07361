"""Sets a report as a PDF. All text reaches the template as data, so none of it can be read as markup."""

import json
from importlib.resources import files
from typing import Any

import altair as alt
import typst
import vl_convert

from qa_monitor import __version__
from qa_monitor.reports import charts
from qa_monitor.reports.content import Content, Note, ScannerPart
from qa_monitor.reports.tables import plain

_PAGE_PIXELS = 680
_STYLE = {
    "font": "Liberation Sans, Arial, DejaVu Sans, sans-serif",
    "view": {"stroke": None},
    "axis": {"titleFontWeight": "normal", "gridColor": "#e8e8e8", "domainColor": "#bbb", "tickColor": "#bbb"},
    "legend": {"titleFontWeight": "normal"},
}
_NOTHING = "–"


def render_pdf(content: Content) -> bytes:
    compared = any(scanner.adjusted for scanner in content.comparison.scanners)
    assessed = any(row.assessed for row in content.classes)
    data = {
        "title": plain(content.title),
        "days": f"{content.first} to {content.last}" if content.first != content.last else str(content.first),
        "context": f"since {content.context_first}",
        "footer": f"QA Monitor {__version__}, written {content.written:%Y-%m-%d %H:%M}. Not for diagnosis.",
        "headline": content.headline,
        "attention": _notes(content.attention),
        "dealt_with": _notes(content.dealt_with),
        "scanner_rows": _scanner_rows(content),
        "class_rows": _class_rows(content),
        "class_chart": _svg(charts.class_bars(content.classes_in_context)) if assessed else None,
        "heat_map": _heat_map(content) if assessed else None,
        "adjusted_chart": _svg(charts.adjusted_chart(content.comparison)) if compared else None,
        "scanners": [_scanner_charts(scanner) for scanner in content.scanners if scanner.control.points],
    }
    template = files("qa_monitor.reports").joinpath("report.typ").read_bytes()
    return typst.compile(template, sys_inputs={"report": json.dumps(data)})


def _notes(notes: list[Note]) -> list[list[str]]:
    return [[plain(note.title), plain(note.text)] for note in notes]


def _scanner_rows(content: Content) -> list[list[str]]:
    adjusted = {row.scanner_id: row.adjusted for row in content.comparison.scanners}
    rows = []
    for scanner in content.scanners:
        patients = ["0", _NOTHING, _NOTHING, _NOTHING]
        if row := scanner.patients:
            rates = str(row.flag_rate or "not assessed"), str(adjusted.get(row.scanner_id or 0) or _NOTHING)
            patients = [f"{row.exams:,}", f"{100 * row.not_assessed_share:.1f} %", *rates]
        rows.append([plain(scanner.name), *patients, str(scanner.phantoms.exams if scanner.phantoms else 0)])
    return rows


def _class_rows(content: Content) -> list[list[str]]:
    return [
        [
            row.target.label,
            f"{row.flagged:,}",
            str(row.flag_rate or "not assessed"),
            str(longer.flag_rate or "not assessed"),
            str(longer.corrected or "not estimated"),
        ]
        for row, longer in zip(content.classes, content.classes_in_context, strict=False)
    ]


def _heat_map(content: Content) -> str:
    return _svg(charts.heat_map(content.comparison).properties(width=alt.Step(64)), width=None)


def _scanner_charts(scanner: ScannerPart) -> dict[str, Any]:
    like = next((trend.like for trend in scanner.trends if trend.like), None)
    return {
        "name": plain(scanner.name),
        "control": _svg(charts.control_chart(scanner.control).properties(height=150)),
        "trends": [_svg(charts.trend_chart(t).properties(height=110), _PAGE_PIXELS // 3) for t in scanner.trends],
        "like": like and plain(like.label),
    }


def _svg(chart: charts.Chart, width: int | None = _PAGE_PIXELS) -> str:
    with alt.data_transformers.disable_max_rows():
        spec = chart.to_dict(validate=False) | {"config": _STYLE}
    if width:
        spec |= {"width": width, "autosize": {"type": "fit-x", "contains": "padding"}}
    return vl_convert.vegalite_to_svg(spec, allowed_base_urls=[])
