"""A table of operating limits, with a row per node, read into the `limits.nodes` of a request."""

import re
from collections.abc import Collection, Sequence
from typing import Any

import numpy as np

from lipcore.errors import InputError, show
from lipcore.formats.reading import Reading
from lipcore.formats.tables.cells import plain_name
from lipcore.formats.tables.nodes import ID_NAMES, column_of_ids, unique_ids
from lipcore.formats.tables.numbers import read_numbers
from lipcore.formats.tables.table import Table

_SIDES = {"min": "min", "minimum": "min", "max": "max", "maximum": "max"}
_LIKE_A_LIMIT = re.compile("min|max|low|upper|high|limit")

_Meaning = tuple[str, str | None]
"""`min` or `max`, and the target that the column is for, or None for all."""


def read_limit_table(
    table: Table, reading: Reading, *, ids: Collection[str], targets: Sequence[str]
) -> dict[str, dict[str, Any]]:
    """An empty cell leaves the general limit in place. `ids` are the graph's, and `targets` the model's."""
    table = table.headed()
    meanings = _limit_columns(table, targets)
    example = f", or for one target such as {show(f'{targets[0]}_min')}" if targets else ""
    if not meanings:
        raise InputError(
            f"limits has the columns {show(list(table.names or ()))}, and none of them is a limit. Its first row must "
            f"name a column of ids, and columns min or max{example}."
        )
    if not len(table):
        raise InputError("limits has a header but no rows. Export it again.")
    others = [column for column in range(table.width) if column not in meanings]
    id_column = _id_column(table, others, ids)
    unread = [table.name(column) for column in others if column != id_column]
    if doubtful := [name for name in unread if _LIKE_A_LIMIT.search(name.casefold())]:
        raise InputError(
            f"In limits, the column {show(doubtful[0])} looks like a limit, but would not be applied. Name it min or "
            f"max{example}, or remove it."
        )
    if unread:
        reading.warn(f"In limits, the column(s) {show(unread)} are left out.")
    if not ids:
        reading.warn(f"The graph has no ids, so {table.label(id_column)} of limits is read as positions from 0.")
    cells = read_numbers(table, list(meanings), reading, finite=False)
    nodes = unique_ids(table, id_column)
    return {node: _of_node(row, meanings.values(), targets) for node, row in zip(nodes, cells.tolist(), strict=True)}


def _limit_columns(table: Table, targets: Sequence[str]) -> dict[int, _Meaning]:
    spellings: dict[str, set[_Meaning]] = {word: {(side, None)} for word, side in _SIDES.items()}
    for target in targets:
        for word, side in _SIDES.items():
            for spelling in (plain_name(target) + word, word + plain_name(target)):
                spellings.setdefault(spelling, set()).add((side, target))
    meanings: dict[int, _Meaning] = {}
    for column in range(table.width):
        fitting = spellings.get(plain_name(table.name(column)), set())
        if len(fitting) > 1 or fitting & set(meanings.values()):
            raise InputError(
                f"In limits, {table.label(column)} repeats another column, or fits two targets. Keep one column for "
                "each limit, or send limits.nodes as JSON."
            )
        if fitting:
            (meanings[column],) = fitting
    return meanings


def _id_column(table: Table, columns: list[int], ids: Collection[str]) -> int:
    if (column := column_of_ids(ids, table, columns)) is not None:
        return column
    candidates = table.called(ID_NAMES, columns) or columns
    if len(candidates) != 1:
        raise InputError(
            f"limits must have one column of node ids, but it has {show([table.name(one) for one in candidates])}. "
            "Name that column, and no other, id."
        )
    return candidates[0]


def _of_node(row: list[float], meanings: Collection[_Meaning], targets: Sequence[str]) -> dict[str, Any]:
    """A column for one target goes before the column for all."""
    given = {meaning: limit for meaning, limit in zip(meanings, row, strict=True) if not np.isnan(limit)}
    limits: dict[str, Any] = {}
    for side in ("min", "max"):
        own = {target: given[side, target] for target in targets if (side, target) in given}
        if (side, None) in given:
            limits[side] = dict.fromkeys(targets, given[side, None]) | own if own else given[side, None]
        elif own:
            limits[side] = own
    return limits
