"""Writes a response as JSON. Long arrays are written a slice at a time, so that other requests can run in between."""

from dataclasses import is_dataclass
from typing import Any

import numpy as np
import orjson

_SLICE = 2**13


def render_json(value: Any) -> bytes:
    """What orjson writes, for a value that may hold numpy arrays and dataclasses."""
    return _dump(_with_fragments(value))


def fields_of(record: Any) -> dict[str, Any]:
    """A dataclass's fields by their names in the API, where `from_` is `from`."""
    return {name.removesuffix("_"): value for name, value in vars(record).items()}


def _dump(value: Any) -> bytes:
    return orjson.dumps(value, default=np.ndarray.tolist, option=orjson.OPT_SERIALIZE_NUMPY)


def _with_fragments(value: Any) -> Any:
    """The same value, with each long array or list already written."""
    if isinstance(value, np.ndarray):
        size = value.size
    elif isinstance(value, dict):
        return {name: _with_fragments(inner) for name, inner in value.items()}
    elif isinstance(value, list | tuple):
        size = len(value)
        if 0 < size <= _SLICE and isinstance(value[0], dict):
            return [_with_fragments(item) for item in value]
    else:
        return _with_fragments(fields_of(value)) if is_dataclass(value) else value
    if size <= _SLICE:
        return value
    if not (rows := _SLICE * len(value) // size):
        return [_with_fragments(row) for row in value]
    slices = [_dump(value[start : start + rows])[1:-1] for start in range(0, len(value), rows)]
    return orjson.Fragment(b"[%b]" % b",".join(slices))
