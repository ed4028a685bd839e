"""The error that stands for a user's mistake or an unusable file."""


class InputError(Exception):
    """Input that cannot be used. The message names the file and the cause; no traceback is shown."""
