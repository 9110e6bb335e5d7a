"""The fields of a prediction, for formats that have no nesting."""

from collections.abc import Iterator
from dataclasses import is_dataclass
from typing import Any


def flat_fields(fields: dict[str, Any]) -> Iterator[tuple[str, Any]]:
    """`statistical.lower` becomes `statistical_lower`."""
    for name, value in fields.items():
        if is_dataclass(value):
            yield from ((f"{name}_{part}", inner) for part, inner in vars(value).items())
        else:
            yield name, value
