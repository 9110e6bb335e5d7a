"""Inputs and parameters to the fields of POST /predict."""

from collections.abc import Mapping
from typing import Any

from lipcore.errors import InputError
from lipcore.graph.arrays import Array
from service.http.fields import EDGE_FIELDS, PREDICT, PREDICT_OPTIONS, READINGS, TOLERANCE, read_form
from service.http.query import read_query_branches, read_query_nodes, read_query_value

_NESTED = {
    f"{group}_{part}": (group, part)
    for group, parts in (("tolerance", TOLERANCE), ("limits", ("min", "max", "nodes", "branches")))
    for part in parts
}
"""The protocol has no objects, so `tolerance.l2` is spelt `tolerance_l2`."""

_NESTED_NUMBERS = [name for name in _NESTED if name not in ("limits_nodes", "limits_branches")]

_SINGLE = ("dataset", "directed", "snapshot", "coverage", "explain", "tighten", "prove")

PARAMETERS = ("dataset", "directed", *PREDICT_OPTIONS, *_NESTED)
"""What may come as a parameter."""

FIELDS = tuple(dict.fromkeys((*READINGS, *EDGE_FIELDS, "future", "nodes", "outages", *_SINGLE, *_NESTED_NUMBERS)))
"""What may come as a tensor."""

AS_LISTS = ("nodes", "outages", *(f"tolerance_{part}" for part in TOLERANCE))
"""The tensors that become Python lists."""


def predict_form(model: str, tensors: Mapping[str, Array], parameters: Mapping[str, Any]) -> dict[str, Any]:
    """The checked `PREDICT` form that means the same."""
    for name in tensors.keys() & parameters.keys():
        raise InputError(f"{name} is both an input and a parameter. Send it once.")
    given = {name: _from_tensor(name, array) for name, array in tensors.items()}
    given |= {name: _from_parameter(name, value) for name, value in parameters.items()}
    document = {name: value for name, value in given.items() if name not in _NESTED}
    for name, (group, part) in _NESTED.items():
        if name in given and group in given:
            raise InputError(f"The request has both {group} and {name}. Send it whole, or in parts.")
        if name in given:
            document.setdefault(group, {})[part] = given[name]
    if edge_fields := [name for name in EDGE_FIELDS if name in document]:
        if not {"edge_index", "edges"} & set(edge_fields):
            raise InputError(
                f"{edge_fields[0]} describes a graph, but there is no edge_index. Add it, or leave "
                f"{edge_fields[0]} out to use the training graph."
            )
        document["graph"] = {name: document.pop(name) for name in (*READINGS, *edge_fields) if name in document}
    return read_form(PREDICT, document | {"model": model})


def _from_tensor(name: str, array: Array) -> Any:
    if name in _SINGLE and array.size != 1:
        raise InputError(f"{name} has the shape {list(array.shape)}, but is one value. Send it with the shape [1].")
    if name in _SINGLE or (name in _NESTED and name != "tolerance_reliable" and array.shape in ((), (1,))):
        return array.item()
    return array.tolist() if name in AS_LISTS or not array.ndim else array


def _from_parameter(name: str, value: Any) -> Any:
    """A parameter is a number, a flag or text, so text is read as in the query string of POST /predict."""
    if name == "nodes":
        return read_query_nodes([value]) if isinstance(value, str) else [value] if isinstance(value, int) else value
    if name == "outages" and isinstance(value, str):
        return read_query_branches(value)
    return read_query_value(value) if isinstance(value, str) and name != "dataset" else value
