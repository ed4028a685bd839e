"""What a validator found, in the words of a person."""

from pydantic_core import ErrorDetails

_RULES = {
    "missing": "is needed",
    "extra_forbidden": "is not known",
    "greater_than": "must be over {gt:g}",
    "greater_than_equal": "must be {ge} or more",
    "less_than": "must be under {lt:g}",
    "less_than_equal": "must be {le} or less",
    "multiple_of": "must be a multiple of {multiple_of}",
    "literal_error": "must be {expected}",
    "enum": "must be {expected}",
    "finite_number": "must be a finite number",
    "string_too_short": "must not be empty",
    "string_too_long": "must have at most {max_length} characters",
    "string_pattern_mismatch": "has a character that it may not have",
    "too_short": "needs at least {min_length}",
    "too_long": "may have at most {max_length}",
    "json_invalid": "is not valid JSON",
}
_TYPES = {
    "int": "a whole number",
    "float": "a number",
    "bool": "true or false",
    "string": "text",
    "path": "a path",
    "list": "a list",
    "tuple": "a list",
    "dict": "names with their values",
    "model": "names with their values",
}


def broken_rule(subject: str, fault: ErrorDetails) -> str:
    """One sentence on a fault of `subject`, such as "--budget must be a whole number.". It never shows the value."""
    kind = fault["type"]
    if kind in _RULES:
        return f"{subject} {_RULES[kind].format(**fault.get('ctx', {}))}."
    if wanted := _TYPES.get(kind.partition("_")[0]):
        return f"{subject} must be {wanted}."
    reason = fault["msg"].removeprefix("Value error, ").rstrip(".")
    return f"{subject}: {reason}." if subject else f"{reason}."
