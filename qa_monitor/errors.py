"""The one error that users are meant to read."""


class InputError(Exception):
    """Something that the user can mend. The message names the cause and is shown without a traceback."""
