"""The fields of a prediction, for formats that have no nesting."""

from collections.abc import Iterator
from dataclasses import is_dataclass
from typing import Any

import numpy as np

from lipcore.graph.arrays import Array
from service.http.rendering import fields_of


def flat_fields(fields: dict[str, Any]) -> Iterator[tuple[str, Any]]:
    """`statistical.lower` becomes `statistical_lower`."""
    for name, value in fields.items():
        if is_dataclass(value):
            yield from flat_fields({f"{name}_{part}": inner for part, inner in fields_of(value).items()})
        elif name in ("unfamiliar_nodes", "suspects") and value is not None:
            yield name, _padded(value, by_id=fields["node_ids"] is not None)
        else:
            yield name, value


def _padded(nodes: list[Any], *, by_id: bool) -> Array:
    """The lists of several snapshots differ in length, so the shorter ones end in empty ids, or in positions of −1."""
    several = bool(nodes) and isinstance(nodes[0], list)
    lists = nodes if several else [nodes]
    texts = next((isinstance(listed[0], str) for listed in lists if listed), by_id)
    longest = max(map(len, lists))
    rows = [listed + ["" if texts else -1] * (longest - len(listed)) for listed in lists]
    table = np.array(rows, str if texts else np.int64)
    return table if several else np.asarray(table[0])
