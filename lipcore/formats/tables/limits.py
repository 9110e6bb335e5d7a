"""Reads a table of operating limits, with one row per node, into the `limits.nodes` field of a request."""

import re
from collections.abc import Collection, Sequence
from typing import Any

import numpy as np

from lipcore.errors import InputError, show
from lipcore.formats.reading import ReadContext
from lipcore.formats.tables.cells import normalise_name
from lipcore.formats.tables.id_columns import ID_NAMES
from lipcore.formats.tables.nodes import column_of_ids, unique_ids
from lipcore.formats.tables.numbers import read_numbers
from lipcore.formats.tables.table import Table

_SIDES = {"min": "min", "minimum": "min", "max": "max", "maximum": "max"}
_LIKE_A_LIMIT = re.compile("min|max|low|upper|high|limit")

_LimitKind = tuple[str, str | None]
"""What a column holds: `min` or `max`, and the name of its target, or None for all targets."""


def read_limit_table(
    table: Table, context: ReadContext, *, ids: Collection[str], targets: Sequence[str]
) -> dict[str, dict[str, Any]]:
    """Return the limits by node id. An empty cell leaves the request's general limit in place.

    `ids` are the graph's node ids, and `targets` are the names of the model's outputs.
    """
    table = table.with_header_row()
    kinds = _limit_columns(table, targets)
    example = f", or for one target such as {show(f'{targets[0]}_min')}" if targets else ""
    if not kinds:
        raise InputError(
            f"limits has the columns {show(list(table.names or ()))}, and none of them is a limit. Its first row must "
            f"name a column of ids, and columns min or max{example}."
        )
    if not len(table):
        raise InputError("limits has a header but no rows. Export it again.")
    others = [column for column in range(table.width) if column not in kinds]
    id_column = _id_column(table, others, ids)
    unread = [table.name(column) for column in others if column != id_column]
    if suspicious := [name for name in unread if _LIKE_A_LIMIT.search(name.casefold())]:
        raise InputError(
            f"In limits, the column {show(suspicious[0])} looks like a limit, but would not be applied. Name it min or "
            f"max{example}, or remove it."
        )
    if unread:
        context.warn(f"In limits, the column(s) {show(unread)} are left out.")
    if not ids:
        context.warn(
            f"The graph has no ids, so {table.describe_column(id_column)} of limits is read as positions from 0."
        )
    cells = read_numbers(table, list(kinds), context, finite=False)
    nodes = unique_ids(table, id_column)
    return {node: _node_limits(row, kinds.values(), targets) for node, row in zip(nodes, cells.tolist(), strict=True)}


def _limit_columns(table: Table, targets: Sequence[str]) -> dict[int, _LimitKind]:
    spellings: dict[str, set[_LimitKind]] = {word: {(side, None)} for word, side in _SIDES.items()}
    for target in targets:
        for word, side in _SIDES.items():
            for spelling in (normalise_name(target) + word, word + normalise_name(target)):
                spellings.setdefault(spelling, set()).add((side, target))
    kinds: dict[int, _LimitKind] = {}
    for column in range(table.width):
        matches = spellings.get(normalise_name(table.name(column)), set())
        if len(matches) > 1 or matches & set(kinds.values()):
            raise InputError(
                f"In limits, {table.describe_column(column)} repeats another column, or fits two targets. "
                "Keep one column for each limit, or send limits.nodes as JSON."
            )
        if matches:
            (kinds[column],) = matches
    return kinds


def _id_column(table: Table, columns: list[int], ids: Collection[str]) -> int:
    if (column := column_of_ids(ids, table, columns)) is not None:
        return column
    candidates = table.columns_named(ID_NAMES, columns) or columns
    if len(candidates) != 1:
        raise InputError(
            f"limits must have one column of node ids, but it has {show(list(map(table.name, candidates)))}. "
            "Name that column, and no other, id."
        )
    return candidates[0]


def _node_limits(row: list[float], kinds: Collection[_LimitKind], targets: Sequence[str]) -> dict[str, Any]:
    """Return the limits of one row. A column for one target takes precedence over the column for all."""
    given = {kind: limit for kind, limit in zip(kinds, row, strict=True) if not np.isnan(limit)}
    limits: dict[str, Any] = {}
    for side in ("min", "max"):
        per_target = {target: given[side, target] for target in targets if (side, target) in given}
        if (side, None) in given:
            limits[side] = dict.fromkeys(targets, given[side, None]) | per_target if per_target else given[side, None]
        elif per_target:
            limits[side] = per_target
    return limits
