"""The first page while there are no exams: how to connect a scanner."""

import socket

from qa_monitor.dashboard import frame, ui, words
from qa_monitor.dashboard.pages import failures, senders
from qa_monitor.loopback import is_loopback
from qa_monitor.receive.senders import Outcome, last_attempt
from qa_monitor.receive.spool import Spool
from qa_monitor.store.exam_search import failed_series, set_aside


def show() -> None:
    settings = frame.site().settings
    ui.title(
        "Connect a scanner", "No exam has been analysed yet. Add this as a DICOM destination on a scanner or PACS."
    )
    address = socket.gethostname() if settings.dicom_host in ("0.0.0.0", "::", "") else settings.dicom_host
    ui.tiles({"AE title": settings.ae_title, "Address": address, "Port": settings.dicom_port})
    if is_loopback(settings.dicom_host):
        ui.notice("Only this machine can reach that address. For scanners, set dicom_host to 0.0.0.0 and restart.")

    ui.heading("Last connection attempt")
    if attempt := last_attempt(settings):
        who = f"{attempt.ae_title or 'A sender'} at {attempt.address}"
        tone: ui.Tone = "good" if attempt.outcome == Outcome.ACCEPTED else "bad"
        ui.notice(f"{who}, {words.ago(attempt.at)}: {attempt.outcome}. {attempt.detail}", tone)
    else:
        ui.text("None so far. Send an echo from the scanner: this page keeps itself up to date.", quiet=True)
    senders.turned_away()
    if waiting := len(Spool.of(settings).unfinished()):
        quiet = f"A series is analysed once no image has come for {settings.quiet_seconds:g} seconds."
        ui.notice(f"{words.count(waiting, 'series', 'series')} received. {quiet}")
    with frame.read() as session:
        any_failed, any_set_aside = failed_series(session, limit=1), set_aside(session, limit=1)
    if any_failed:
        failures.failed()
    if any_set_aside:
        failures.set_aside()
