"""Errors that are shown as a message, without a traceback."""


class InputError(Exception):
    """Input that cannot be used. The message names the file and the cause."""


class RunFailed(Exception):
    """A run that failed for a reason other than its input."""
