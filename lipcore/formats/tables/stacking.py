"""Joins the tables of several files, such as one for each day, into one."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import pyarrow as pa

from lipcore.errors import InputError, show
from lipcore.formats.tables.cells import as_id
from lipcore.formats.tables.table import Table
from lipcore.formats.tables.text_arrays import to_texts

_Key = tuple[str, int]
"""A column's name, and how many columns before it have that name too."""


def stack(file: str, tables: Sequence[tuple[str, Table]]) -> Table:
    """Put tables, each with the name of its file, under one another. Their headers are already split off.

    Columns are matched by name, or without headers by position. A column that a file lacks is empty in its rows.
    """
    first_name, first_table = tables[0]
    origin = first_table.origin
    places = [_columns_by_key(table) for _, table in tables]
    for (name, table), place in zip(tables, places, strict=True):
        shared = len(place.keys() & places[0].keys())
        fits = 2 * shared >= max(len(place), len(places[0])) if table.names else table.width == first_table.width
        if not fits or bool(table.names) != bool(first_table.names):
            raise InputError(
                f"The files of {file} must have the same columns, but {first_name} has {_describe(first_table)} and "
                f"{name} has {_describe(table)}. Send only files of one kind, each with the same header."
            )
    keys = list(dict.fromkeys(key for place in places for key in place))
    lengths = [len(table) for _, table in tables]
    origin.context.check_table(file, cells=sum(lengths) * len(keys), width=len(keys) * len(tables) // 4)
    has_header = bool(first_table.names)
    blank = to_texts([""] * (max(lengths) + 1))
    chunks = []
    for key in keys:
        chunks += [to_texts([key[0]])] * has_header
        for (_, table), place in zip(tables, places, strict=True):
            chunks.append(table.column(place[key]) if key in place else blank[: len(table)])
    if partial := [key[0] for key in keys if not all(key in place for place in places)]:
        origin.context.warn(f"Some files of {file} lack the column(s) {show(partial)}. Those cells are read as empty.")
    starts = np.cumsum([0, *lengths]).tolist()
    origin = replace(
        origin,
        file=file,
        has_header=has_header,
        typed=any(table.origin.typed for _, table in tables),
        parts=tuple((start, name) for start, (name, _) in zip(starts, tables, strict=False)),
    )
    rows = np.concatenate([np.zeros(int(has_header), np.int64), *(table.rows for _, table in tables)])
    return Table.of(origin, pa.concat_arrays(chunks), rows)


def _columns_by_key(table: Table) -> dict[_Key, int]:
    seen: Counter[str] = Counter()
    columns = {}
    for column, name in enumerate(map(as_id, table.names or [""] * table.width)):
        columns[name, seen[name]] = column
        seen[name] += 1
    return columns


def _describe(table: Table) -> str:
    return show(list(table.names)) if table.names else f"{table.width} columns and no header"
