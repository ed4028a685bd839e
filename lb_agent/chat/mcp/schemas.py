"""An outside tool's input schema, in the form that models' servers take: they refuse a whole request for one tool."""

import json
from collections.abc import Iterator
from typing import Any
from urllib.parse import unquote

from jsonschema import Draft202012Validator, SchemaError

_BRANCHES = ("allOf", "anyOf", "oneOf")
_NOT_AT_THE_TOP = (*_BRANCHES, "not", "enum", "const", "if", "then", "else", "$ref")


class UnusableSchema(ValueError):
    """No model could be offered the tool."""


def plain_object_schema(schema: Any) -> dict[str, Any]:
    """One object with every argument. Rules between arguments become its description; the tool's server holds them."""
    try:
        Draft202012Validator.check_schema(schema, format_checker=None)  # its patterns need not be Python's
    except SchemaError as error:
        raise UnusableSchema(f"its schema is not valid at {error.json_path}") from None
    if not isinstance(schema, dict) or schema.get("type", "object") != "object":
        raise UnusableSchema("its arguments are not an object")
    try:
        forms, required = _arguments(schema, schema)
    except RecursionError:
        raise UnusableSchema("its schema is defined by itself") from None
    plain = {key: value for key, value in schema.items() if key not in (*_NOT_AT_THE_TOP, "$schema")}
    plain |= {"type": "object", "properties": {name: _any_of(own) for name, own in forms.items()}}
    if required:
        plain["required"] = sorted(required)
    if rules := {key: schema[key] for key in _NOT_AT_THE_TOP if key in schema}:
        plain["description"] = f"{schema.get('description', '')} The arguments must meet: {json.dumps(rules)}".strip()
    for reference in _references(plain):
        _resolve(reference, plain)
    return plain


def _arguments(schema: Any, root: dict[str, Any]) -> tuple[dict[str, list[Any]], set[str]]:
    """The forms that each argument has in any branch, and the arguments that every call needs."""
    if not isinstance(schema, dict):
        return {}, set()
    forms = {name: [form] for name, form in schema.get("properties", {}).items()}
    required = set(schema.get("required", ()))
    branches = {key: schema.get(key, []) for key in _BRANCHES}
    branches["$ref"] = [_resolve(schema["$ref"], root)] if "$ref" in schema else []
    branches["if"] = [schema.get("then"), schema.get("else")]
    for key, own in branches.items():
        parts = [_arguments(branch, root) for branch in own]
        for name, found in (item for part, _ in parts for item in part.items()):
            if name not in schema.get("properties", {}):
                forms.setdefault(name, []).extend(form for form in found if form not in forms[name])
        if needs := [names for _, names in parts]:
            required |= set.union(*needs) if key == "allOf" else set.intersection(*needs)
    return forms, required


def _any_of(forms: list[Any]) -> Any:
    return forms[0] if len(forms) == 1 else {"anyOf": forms}


def _references(part: Any) -> Iterator[str]:
    if isinstance(part, dict) and isinstance(part.get("$ref"), str):
        yield part["$ref"]
    for child in part.values() if isinstance(part, dict) else part if isinstance(part, list) else ():
        yield from _references(child)


def _resolve(reference: str, root: dict[str, Any]) -> Any:
    """What a pointer into the schema names. Nothing is fetched, here or by a model's server."""
    start, *steps = unquote(reference).split("/")
    part: Any = root if start == "#" else None
    try:
        for step in steps:
            part = part[int(step) if isinstance(part, list) else step.replace("~1", "/").replace("~0", "~")]
    except (LookupError, TypeError, ValueError):
        part = None
    if part is None:
        raise UnusableSchema(f"its schema refers to {reference}, which is not in it")
    return part
