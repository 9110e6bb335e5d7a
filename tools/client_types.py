"""The source of `lipclient/options.py`. The client cannot import the declarations, since they load torch."""

import json
from collections.abc import Mapping
from typing import Any

from service.http.fields import (
    ATTACK_OPTIONS,
    EDGE_FIELDS,
    EVALUATION_OPTIONS,
    FEED,
    GRAPH,
    PREDICT_OPTIONS,
    READINGS,
    SCREENING,
    TOLERANCE,
    TRAIN,
    UPLOAD,
    Field,
    Form,
)

_HEADER = '''"""The options of each request, as types for the client and flags for the command."""

# Written by `python -m tools.reference`.
# ruff: noqa: E501
# fmt: off

from collections.abc import Mapping, Sequence
from typing import Annotated, Any, Literal, TypedDict
'''

_SCALAR_TYPES = {"integer": "int", "number": "float", "string": "str", "boolean": "bool", "null": "None"}
_TYPE_OVERRIDES = {
    "tolerance": "Tolerance",
    "limits": 'Mapping[Literal["min", "max", "nodes", "branches"], Any]',
    "coverage": "float",
}


def _union_members(schema: Mapping[str, Any]) -> list[str]:
    if "anyOf" in schema:
        return [member for choice in schema["anyOf"] for member in _union_members(choice)]
    if "const" in schema:
        return [f"Literal[{json.dumps(schema['const'])}]"]
    if "enum" in schema:
        choices = ", ".join(json.dumps(choice) for choice in schema["enum"] if choice is not None)
        literal = [f"Literal[{choices}]"] if choices else []
        return [*literal, "None"] if None in schema["enum"] else literal
    if isinstance(schema["type"], list):
        return [_SCALAR_TYPES[member] for member in schema["type"]]
    if schema["type"] == "array":
        return [f"Sequence[{_union(schema['items'])}]"]
    if schema["type"] == "object":
        return [f"Mapping[str, {_union(schema['additionalProperties'])}]"]
    return [_SCALAR_TYPES[schema["type"]]]


def _union(schema: Mapping[str, Any]) -> str:
    return " | ".join(sorted(dict.fromkeys(_union_members(schema)), key="None".__eq__))


def _entry(name: str, field: Field) -> str:
    schema = field.describe()
    default = "" if schema.get("default") is None else f" By default {schema['default']}."
    annotation = _TYPE_OVERRIDES.get(name) or _union(schema)
    return f"    {name}: Annotated[{annotation}, {json.dumps(field.description + default, ensure_ascii=False)}]\n"


def _without(form: Form, *names: str) -> Form:
    return {name: field for name, field in form.items() if name not in names}


def client_types() -> str:
    forms = {
        "ReaderOptions": {name: field for name, field in UPLOAD.items() if field.option},
        "TrainOptions": _without(TRAIN, "dataset", "graph"),
        "AttackOptions": ATTACK_OPTIONS,
        "Tolerance": TOLERANCE,
        "Question": PREDICT_OPTIONS,
        "FeedOptions": _without(FEED, "model"),
        "ContingencyOptions": SCREENING,
        "EvaluationOptions": EVALUATION_OPTIONS,
    }
    groups = {"GRAPH_FIELDS": list(GRAPH), "READINGS": READINGS, "EDGE_FIELDS": EDGE_FIELDS}
    lists = "".join(f"{name} = {json.dumps(fields)}\n" for name, fields in groups.items())
    return f"{_HEADER}\n{lists}" + "".join(
        f"\n\nclass {title}(TypedDict, total=False):\n" + "".join(_entry(name, field) for name, field in form.items())
        for title, form in forms.items()
    )
