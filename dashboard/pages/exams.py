"""Finding exams, and what did not become one."""

from collections.abc import Sequence

import streamlit as st

from qa_monitor.dashboard import filters, frame, ui, url, words
from qa_monitor.dashboard.pages import alerts, exam, failures, pacs
from qa_monitor.store.alerts import alert_exams
from qa_monitor.store.exam_search import Outcome, Search, find_exams, reviewed_among
from qa_monitor.store.tables.exams import ExamRow

PAGE_LENGTH = 50
MOST_FOR_AN_ALERT = 200


def show() -> None:
    if exam_id := url.number("exam"):
        exam.show(exam_id)
    elif alert_id := url.number("alert"):
        _behind_alert(alert_id)
    else:
        ui.title("Exams")
        views = {"Search": _search, "Failed": failures.failed, "Set aside": failures.set_aside, "PACS": pacs.show}
        views[url.tabs("view", list(views))]()


def _search() -> None:
    with st.container(horizontal=True):
        selection = filters.selection()
        flagged_for = filters.target("Flagged for")
    with st.container(horizontal=True):
        study_uid = url.search("Study UID", "study", placeholder="Paste one from the PACS. It overrides the filters.")
        outcome = url.choice("Only", "only", {outcome: outcome.label for outcome in Outcome}, width=220)
    search = Search(selection, flagged_for, outcome, study_uid)
    # A later page belongs to one search: with other filters, the list starts again at the newest.
    after = url.number("after") if st.session_state.get("search", search) == search else None
    url.put("after", after)
    st.session_state["search"] = search
    with frame.read() as session:
        found = find_exams(session, search, limit=PAGE_LENGTH + 1, after=after)
    _table(found[:PAGE_LENGTH], empty="No exam has that study UID." if study_uid else "No exam matches.")
    newest = [ui.link("← Newest", url.here("exams", after=None))] if after else []
    older = [ui.link("Older →", url.here("exams", after=found[-2].id))] if len(found) > PAGE_LENGTH else []
    ui.text(ui.joined(newest + older, " · "))
    if study_uid:
        failures.of_study(study_uid)


def _behind_alert(alert_id: int) -> None:
    ui.title("Exams behind an alert")
    alerts.one(alert_id)
    with frame.read() as session:
        found = alert_exams(session, alert_id, MOST_FOR_AN_ALERT)
    _table(found, empty="This alert names no exams.")
    if len(found) == MOST_FOR_AN_ALERT:
        ui.text(f"These are the newest {MOST_FOR_AN_ALERT}.", quiet=True)


def _table(exams: Sequence[ExamRow], empty: str) -> None:
    with frame.read() as session:
        reviewed = reviewed_among(session, exams)
    ui.table([_row(found, found.id in reviewed) for found in exams], empty=empty)


def _row(found: ExamRow, is_reviewed: bool) -> dict[str, object]:
    notes = {"Phantom": found.is_phantom, "Reviewed": is_reviewed, "On hold": found.on_hold}
    return {
        "Acquired": ui.link(words.when(found.acquired), url.to("exams", exam=found.id)),
        "Scanner": found.scanner.name,
        "Protocol": found.protocol.name,
        "Findings": words.outcome(found),
        "Noise": words.amount(found.noise_hu, "HU"),
        "CTDIvol": words.amount(found.ctdi_vol_mgy, "mGy"),
        "Off centre": words.amount(found.off_centre_mm, "mm", 0),
        "Notes": ", ".join(note for note, applies in notes.items() if applies),
    }
