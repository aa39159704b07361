"""One scanner over time."""

from functools import partial

import streamlit as st

from qa_monitor.dashboard import filters, frame, ui, url
from qa_monitor.dashboard.pages import alerts, fingerprint, phantom, service
from qa_monitor.reports.charts import trend_chart
from qa_monitor.store.counts import counted_scanners
from qa_monitor.store.scanners import get_scanner
from qa_monitor.store.selection import Selection
from qa_monitor.surveillance.alerts import open_alerts
from qa_monitor.surveillance.periods import Period
from qa_monitor.surveillance.trends import LikeGroup, Measure, like_groups, trend


def show() -> None:
    with frame.read() as session:
        names, alerted = counted_scanners(session), open_alerts(session)
    if not names:
        ui.title("Scanner", "A scanner appears here with its first exam.")
        return
    with st.container(horizontal=True, vertical_alignment="center"):
        title = st.container()
        first = next(iter(names))
        scanner_id = url.choice("Scanner", "scanner", names, default=first, width=300) or first
    with frame.read() as session, title:
        scanner = get_scanner(session, scanner_id)
        software = f"software {scanner.software}" if scanner.software else ""
        links = [ui.link(page.capitalize(), url.to(page, scanner=scanner_id)) for page in ("exams", "prevalence")]
        about = [scanner.label if scanner.label != scanner.name else "", software, *links]
        ui.title(scanner.name, ui.joined([part for part in about if part], " · "))
    alerts.cards([alert for alert in alerted if scanner_id in alert.scanner_ids])
    views = {"Trends": _trends, "Phantom": phantom.show, "Ring fingerprint": fingerprint.show, "Service": service.show}
    views[url.tabs("view", list(views))](scanner_id)


def _trends(scanner_id: int) -> None:
    with st.container(horizontal=True):
        selection, period = filters.selection(scanner_id=scanner_id), filters.period(Period.WEEK)
        with frame.read() as session:
            groups = {group.label: group for group in like_groups(session, selection)}
        like = groups[st.selectbox("Noise among", list(groups), width=460)] if groups else None
    ui.text("Medians and quartiles of patients' exams. Click a point for its exams.", quiet=True)
    grid = st.grid(2, min_column_width=420)
    for measure in Measure:
        with grid.container():
            _trend(selection, measure, period, like)


def _trend(selection: Selection, measure: Measure, period: Period, like: LikeGroup | None) -> None:
    with frame.read() as session:
        found = trend(session, selection, measure, period, like)
    ui.heading(measure.label)
    if found.points:
        ui.chart(trend_chart(found), partial(filters.exams_of_point, selection, period))
    else:
        ui.text("No exam in these days shows it.", quiet=True)
