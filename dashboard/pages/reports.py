"""Past reports, their schedules, and one on demand."""

from datetime import timedelta

import streamlit as st

from qa_monitor.dashboard import frame, ui, url, words
from qa_monitor.reports.destinations import destinations
from qa_monitor.reports.schedules import add_schedule, send_now
from qa_monitor.store import reports
from qa_monitor.store.counts import counted_scanners, scanner_names
from qa_monitor.store.roles import Role
from qa_monitor.store.selection import Selection
from qa_monitor.store.tables.reports import ReportRow
from qa_monitor.surveillance.periods import Period

PAGE_LENGTH = 8


def show() -> None:
    ui.title("Reports")
    _past()
    if frame.may(Role.REVIEWER):
        _send_now()
    _schedules()


def _past() -> None:
    shown = url.number("shown") or PAGE_LENGTH
    with frame.read() as session:
        past = reports.past_reports(session, shown + 1)
    ui.heading("Past reports", "Kept as they were written.")
    ui.table([_row(report) for report in past[:shown]], empty="None yet.")
    if len(past) > shown:
        ui.text(ui.link("Show more", url.to("reports", shown=4 * shown)))


def _row(report: ReportRow) -> dict[str, object]:
    files = [ui.download(form.upper(), f"/downloads/reports/{report.id}.{form}") for form in ("pdf", "csv")]
    return {
        "Report": report.title,
        "Written": words.when(report.written),
        "Download": ui.joined(files, " · "),
    }


def _send_now() -> None:
    ui.heading("Report now")
    with ui.form("now"):
        first = st.date_input("From", frame.today() - timedelta(6), url.EARLIEST, format="YYYY-MM-DD", width=135)
        last = st.date_input("To", frame.today(), url.EARLIEST, format="YYYY-MM-DD", width=135)
        scanner_ids, destination_ids = _scanners_and_destinations()
        if st.form_submit_button("Write and send", type="primary"):
            selection = Selection(first, last, scanner_ids)
            frame.record(Role.REVIEWER, "asked for a report", f"{first} to {last}")
            with st.spinner("Writing"):
                send_now(frame.site().db, frame.site().settings, selection, destination_ids)
            ui.done("The report is written")


def _schedules() -> None:
    with frame.read() as session:
        schedules, scanners = reports.schedules(session), scanner_names(session)
        places = {destination.id: destination.name for destination in destinations(session)}
    may_change = frame.may(Role.ADMINISTRATOR)
    ui.heading("Schedules", "Each day, week or month is reported once, when it is over.")
    for schedule in schedules:
        with ui.row():
            period = Period(schedule.period)
            ui.facts(
                {
                    "Name": schedule.name,
                    "Every": period.capitalize(),
                    "Next": period.last(schedule.next_first) + timedelta(1),
                    "Scanners": ", ".join(scanners[i] for i in schedule.scanner_ids) or "All",
                    "Sent to": ", ".join(places[i] for i in schedule.destination_ids if i in places) or "No one",
                }
            )
            if may_change and st.button("Remove", key=f"remove-{schedule.id}"):
                with frame.change(Role.ADMINISTRATOR, "removed a schedule", schedule.name) as session:
                    reports.remove_schedule(session, schedule.id)
                ui.done("Removed")
    if may_change:
        _add_schedule()


def _add_schedule() -> None:
    with ui.form("schedule"):
        name = st.text_input("Name")
        periods = list(Period)
        period = st.selectbox("Every", periods, periods.index(Period.WEEK), str.capitalize, width=125)
        scanner_ids, destination_ids = _scanners_and_destinations()
        if st.form_submit_button("Add the schedule"):
            with frame.change(Role.ADMINISTRATOR, "added a schedule", name) as session:
                add_schedule(session, name, period, frame.today(), scanner_ids, destination_ids)
            ui.done("Added")


def _scanners_and_destinations() -> tuple[tuple[int, ...], tuple[int, ...]]:
    with frame.read() as session:
        scanners = counted_scanners(session)
        places = {destination.id: destination.name for destination in destinations(session)}
    return (
        tuple(st.multiselect("Scanners", list(scanners), format_func=scanners.__getitem__, placeholder="All")),
        tuple(st.multiselect("Send to", list(places), format_func=places.__getitem__, placeholder="No one")),
    )
