"""Settings: scanners' names, merges, and which of them count."""

import streamlit as st

from qa_monitor.dashboard import frame, ui, url, words
from qa_monitor.errors import InputError
from qa_monitor.store import scanners
from qa_monitor.store.merging import merge_scanners
from qa_monitor.store.roles import Role
from qa_monitor.store.tables.exams import ExamRow
from qa_monitor.store.tables.site import ScannerRow, ScannerState

_STATES: dict[str, tuple[str, ui.Tone]] = {
    ScannerState.WAITING: ("New: counts nowhere yet", "warn"),
    ScannerState.UNCONFIRMED: ("Counts, not confirmed", "info"),
    ScannerState.CONFIRMED: ("Confirmed", "good"),
    ScannerState.IGNORED: ("Ignored", "quiet"),
}


def show() -> None:
    with frame.read() as session:
        known, last_exams = scanners.all_scanners(session), scanners.last_exams(session)
    ui.heading(
        "Scanners",
        "Until one is confirmed, all count. After that a new one, such as another hospital's, waits for a decision.",
    )
    if not known:
        ui.text("A scanner appears here with its first exam.", quiet=True)
    for scanner in sorted(known, key=lambda scanner: list(_STATES).index(scanner.state)):
        _scanner(scanner, last_exams.get(scanner.id))
    if len(known) > 1:
        _merge({scanner.id: scanner.name for scanner in known})


def _scanner(scanner: ScannerRow, last_exam: ExamRow | None) -> None:
    with ui.row():
        last = last_exam and ui.link(words.ago(last_exam.acquired), url.to("exams", exam=last_exam.id))
        facts = {"Name": scanner.name, "State": ui.badge(*_STATES[scanner.state]), "Last exam": last}
        headers = {"Station": scanner.station, "In its headers": scanner.label if scanner.label != scanner.name else ""}
        ui.facts(facts | {name: text for name, text in headers.items() if text})
        with st.container(horizontal=True, width="content"):
            for label, state in (("Confirm", ScannerState.CONFIRMED), ("Ignore", ScannerState.IGNORED)):
                if scanner.state != state and st.button(label, key=f"{state}-{scanner.id}"):
                    with frame.change(Role.ADMINISTRATOR, f"{state} a scanner", scanner.label) as session:
                        scanners.set_scanner_state(session, scanner.id, state)
                    ui.done(state.capitalize())
            with ui.popover("Rename", f"scanner-{scanner.id}"), ui.form(f"rename-{scanner.id}"):
                name = st.text_input("Name", scanner.name, width=260)
                if st.form_submit_button("Save", type="primary"):
                    with frame.change(Role.ADMINISTRATOR, "renamed a scanner", f"{scanner.name} to {name}") as session:
                        scanners.rename_scanner(session, scanner.id, name)
                    ui.done("Renamed")


def _merge(names: dict[int, str]) -> None:
    ui.heading("Merge", "For one machine that shows as two. Its exams, past and future, move. This can't be undone.")
    with ui.form("merge"):
        merged = st.selectbox("Merge", list(names), None, names.__getitem__)
        into = st.selectbox("Into", list(names), None, names.__getitem__)
        if st.form_submit_button("Merge for good"):
            if merged is None or into is None:
                raise InputError("Choose both scanners.")
            detail = f"{names[merged]} into {names[into]}"
            with st.spinner("Merging"), frame.change(Role.ADMINISTRATOR, "merged scanners", detail) as session:
                merge_scanners(session, merged, into)
            ui.done("Merged")
