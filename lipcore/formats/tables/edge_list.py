"""Reads an edge list: a source, a target and perhaps a weight or a distance in each row."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np

from lipcore.errors import InputError, show
from lipcore.formats.node_data import NodeData, similar_id_hint, similar_ids
from lipcore.formats.reading import ReadContext
from lipcore.formats.tables.cells import NUMBER, TEXT, as_id, is_integer
from lipcore.formats.tables.edge_columns import DISTANCE_NAMES, WEIGHT_NAMES, endpoint_columns, guess_columns
from lipcore.formats.tables.numbers import read_numbers
from lipcore.formats.tables.table import Table
from lipcore.formats.tables.text_arrays import ABSENT, to_list, to_texts
from lipcore.graph.arrays import Array, Ints, first


@dataclass(frozen=True)
class RawEdges:
    """The edges as the file lists them, before duplicates are merged and distances become weights."""

    ends: Ints
    """[2, E]: the node indexes of the sources and the targets."""
    values: Array | None
    rows: Ints
    """[E]: the row number of each edge in the file."""
    ids: list[str] | None
    """The node ids, from the features' file or else from this one."""
    distances: bool = False
    is_matrix: bool = False


def read_edge_list(table: Table, node_data: NodeData, context: ReadContext) -> RawEdges:
    named = endpoint_columns(table)
    if _has_header(table, node_data, context):
        table = table.with_header_row()
    if requested := context.options.edge_columns:
        columns = [table.find("edge_columns", name) for name in requested]
        if len(columns) not in (2, 3) or len(set(columns)) < len(columns):
            raise InputError(f"edge_columns is {show(requested)}, but must be a source, a target and perhaps a value.")
    else:
        columns = guess_columns(table, named, node_data.index, context)
    for column in columns[:2]:
        table.check_ids(column)
    ends = np.empty((2, len(table)), np.int64)
    for column, out in zip(columns, ends, strict=False):
        node_data.index.find(table.column(column), out)
    ids = node_data.ids or _number_nodes(table, columns, ends, len(node_data), context)
    values, distances = _read_values(table, columns[2:], context)
    if not len(table):
        context.warn("edges has a header but no rows.")
    if not len(table) or ends.min() != ABSENT:
        return RawEdges(ends, values, table.rows, ids, distances)

    unknown = _unknown_ids(table, columns, ends)
    side, row = first(ends == ABSENT)
    leave_out_unknown(
        unknown,
        ends,
        node_data,
        context,
        distances=distances,
        make_error=lambda reason: table.cell_error(row, columns[side], reason),
    )
    kept = (ends != ABSENT).all(axis=0)
    return RawEdges(ends[:, kept], None if values is None else values[kept], table.rows[kept], ids, distances)


def _read_values(table: Table, columns: list[int], context: ReadContext) -> tuple[Array | None, bool]:
    """Return the values of the edges, if there is a column of them, and whether they are distances."""
    if not columns or not len(table):
        if len(table) and context.options.edge_values == "distance":
            raise InputError("edge_values is 'distance', but edges has no column of values. Add one.")
        return None, False
    values = read_numbers(table, columns, context, finite=False)[:, 0]
    if table.columns_named(WEIGHT_NAMES, columns):
        distances = context.options.edge_values == "distance"
    else:
        # Nobody lists a weight of 0, but a distance list gives each sensor's distance to itself.
        likely = bool(table.columns_named(DISTANCE_NAMES, columns) or ((values == 0).any() and (values > 1).any()))
        distances = are_distances(likely, context)
    check_values(np.where(np.isnan(values), -1, values)[:, None], table, columns, distances)
    return values, distances


def are_distances(likely: bool, context: ReadContext) -> bool:
    """Decide whether the values are distances or weights: by the options, or else by the guess `likely`."""
    if requested := context.options.edge_values:
        return requested == "distance"
    if context.options.distance_scale:
        return True
    meaning, other = ("distances", "weight") if likely else ("weights: larger means closer", "distance")
    context.guess(f"The values in edges are read as {meaning}.", f"set edge_values={other}")
    return likely


def check_values(values: Array, table: Table, columns: Sequence[int], distances: bool) -> None:
    """Refuse negative and overflowing values. An infinite distance is allowed, and means no edge."""
    if (wrong := (values < 0) | ((values > np.finfo(np.float32).max) & ~(distances & np.isinf(values)))).any():
        row, column = first(wrong)
        edge = show([table.cell(row, position) for position in range(min(table.width, 3))])
        raise table.cell_error(
            row,
            columns[column],
            f"but an edge's {'distance' if distances else 'weight'} must be a finite number that is not negative. "
            f"Correct the row that starts {edge}, or remove the edge.",
        )


def leave_out_unknown(
    unknown: Sequence[str],
    found: Ints,
    node_data: NodeData,
    context: ReadContext,
    *,
    distances: bool,
    make_error: Callable[[str], InputError],
) -> None:
    """Warn of ids without readings in distances that cover every node, and refuse them anywhere else.

    `found` holds the nodes that the file does name. `make_error` completes a message about the first unknown id.
    """
    node_data.refuse_unread(unknown)
    ids = node_data.ids or []
    unlisted = np.setdiff1d(np.arange(len(ids)), found)
    if distances and not len(unlisted):
        for name, other in similar_ids(unknown, ids).items():
            raise InputError(
                f"edges has both {show(other)} and {show(name)}, which has no readings. Ids are matched as text, so "
                "if they are one sensor, write them alike. Otherwise remove the edges of the second."
            )
        context.warn(
            f"edges has distances for every sensor, and for {len(unknown)} more id(s) without readings, which are left "
            f"out: {show(list(unknown))}."
        )
        return
    others = f", like {len(unknown) - 1} more" if len(unknown) > 1 else ""
    lacking = (
        f" Distances may cover more sensors only if they have all, but {show(ids[unlisted[0]])} has none."
        if distances
        else ""
    )
    raise make_error(
        f"an id that has no readings{others}. {similar_id_hint(unknown[0], ids)} "
        f"Add its readings, or remove its edges.{lacking}"
    )


def _unknown_ids(table: Table, columns: list[int], ends: Ints) -> list[str]:
    cells = (table.column(column).filter(found == ABSENT) for column, found in zip(columns, ends, strict=False))
    return list(dict.fromkeys(as_id(text) for part in cells for text in to_list(part.unique())))


def _has_header(table: Table, node_data: NodeData, context: ReadContext) -> bool:
    if (stated := table.stated_header(context.options.edges_header)) is not None:
        return stated
    known = node_data.index.find(to_texts(table.first_row)) != ABSENT if node_data.ids else np.zeros(1, bool)
    kinds = table.kinds[0]
    if endpoint_columns(table) and not known[:2].all():
        return True
    header = bool((kinds != NUMBER).all() and (kinds == TEXT).any()) and not known.any()
    meaning = "the names of the columns" if header else "an edge"
    context.guess(f"The first row of edges is read as {meaning}.", f"set edges_header={str(not header).lower()}")
    return header


def _number_nodes(table: Table, columns: list[int], ends: Ints, count: int, context: ReadContext) -> list[str]:
    """Number nodes without ids from 0 or 1, as the edge list does. `ends` holds its numbers, and becomes positions."""
    start = int((ends == count).any() and not (ends == 0).any())
    ends[ends == count + start] = ABSENT
    if unknown := _unknown_ids(table, columns, ends):
        raise InputError(
            f"edges names the id {show(min(unknown, key=is_integer))}, but the readings have no ids, and it does not "
            f"count their {count} sensors from 0 or 1. Give the readings ids, in a header or in a file sent as nodes."
        )
    ends -= start
    context.warn(f"The readings have no ids, so the numbers in edges are taken to count the sensors from {start}.")
    return list(map(str, range(start, start + count)))
