"""What an administrator sets up."""

from qa_monitor.dashboard import frame, ui, url
from qa_monitor.dashboard.pages import destinations, limits, model, protocols, scanner_list, senders, users
from qa_monitor.store.roles import Role

VIEWS = {
    "Scanners": scanner_list.show,
    "Protocols": protocols.show,
    "Senders": senders.show,
    "Limits": limits.show,
    "Destinations": destinations.show,
    "Model": model.show,
    "Users": users.show,
    "Log": users.audit_log,
}


def show() -> None:
    ui.title("Settings")
    if frame.may(Role.ADMINISTRATOR):
        VIEWS[url.tabs("view", list(VIEWS))]()
    else:
        ui.notice("The settings need the administrator role.")
