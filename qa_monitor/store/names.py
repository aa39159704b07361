"""Names that users type."""

from qa_monitor.errors import InputError

LONGEST_NAME = 100


def checked_name(typed: str, of_what: str) -> str:
    name = " ".join(typed.split())
    if not 0 < len(name) <= LONGEST_NAME or not name.isprintable():
        raise InputError(f"{of_what} needs a name of 1 to {LONGEST_NAME} printable characters.")
    return name
