"""Is anything wrong?"""

from qa_monitor.dashboard import ui


def show() -> None:
    ui.title("Overview")
