"""Errors that are shown as a message, without a traceback."""


class InputError(Exception):
    """Input that cannot be used. The message names the file and the cause.

    Example:
        >>> try:
        ...     load_skill_reference("scientific-reporting", "absent.md")
        ... except InputError as error:
        ...     str(error).endswith("has no file absent.md.")
        True
    """


class AdvisedError(InputError):
    """`advice` is fixed wording, which a remote model may be told. `detail` may hold private names."""

    def __init__(self, advice: str, detail: str = "") -> None:
        super().__init__(f"{detail} {advice}".strip())
        self.advice, self.detail = advice, detail


class RunFailed(Exception):
    """A run that failed for a reason other than its input."""


class RunCancelled(RunFailed):
    """A run that somebody stopped from elsewhere, as in the page or the Dagster UI."""
