"""Reads an adjacency or distance matrix, with or without ids in its header and first column."""

from functools import partial

import numpy as np

from lipcore.errors import InputError, show
from lipcore.formats.node_data import NodeData
from lipcore.formats.reading import ReadContext
from lipcore.formats.tables.cells import NUMBER, TEXT, as_id
from lipcore.formats.tables.edge_columns import columns_of_ids, endpoint_columns
from lipcore.formats.tables.edge_list import RawEdges, are_distances, check_values, leave_out_unknown
from lipcore.formats.tables.numbers import read_numbers
from lipcore.formats.tables.table import Table
from lipcore.formats.tables.text_arrays import ABSENT, IdIndex, to_list, to_texts
from lipcore.graph.arrays import Ints, first

_MAX_LIST_WIDTH = 8


def is_matrix(table: Table, node_data: NodeData, context: ReadContext) -> bool:
    """Decide whether an edge table is a matrix or an edge list."""
    options = context.options
    if options.edge_layout or options.edge_columns:
        return options.edge_layout == "matrix"
    ids = node_data.index
    if endpoint_columns(table) and ids.share_in(to_texts(table.first_row[1:])) < 1:
        return False
    count = node_data.listed_count
    fits = {len(table), table.width} <= {count, count + 1}
    is_square = abs(len(table) - table.width) <= 1
    if not is_square and 1 < table.width <= _MAX_LIST_WIDTH:
        return False
    if node_data.ids and not (fits and table.width > 3) and _is_table_of_lines(table, ids):
        return False
    if table.width > _MAX_LIST_WIDTH or table.width == len(node_data) == 1:
        return True
    if not is_square or (table.kinds[1:, 1:3] == TEXT).any():
        return False
    body = np.arange(int(len(table) > 1), len(table))
    could_be_list = ids.share_in(table.take(body, range(min(table.width, 2)))) == 1
    if table.width > 3:
        return fits or not could_be_list
    if not fits or not could_be_list:
        return fits
    corner = table.take(np.arange(len(table))[-count:], np.arange(table.width)[-count:])
    square = np.array(to_list(corner)).reshape(count, count)
    matrix = np.array_equal(square, square.T) or not table.first_row[0]
    context.guess(f"edges is read as a {'matrix' if matrix else 'list'}.", "set edge_layout")
    return matrix


def _is_table_of_lines(table: Table, ids: IdIndex) -> bool:
    """Return whether a table has ids in two of its columns, under a header of names that are not ids."""
    if len(table) < 2 or (table.kinds[0, 1:] != TEXT).any() or ids.share_in(to_texts(table.first_row)):
        return False
    return len(columns_of_ids(table.with_header_row(), range(table.width), ids)) > 1


def read_matrix(table: Table, node_data: NodeData, context: ReadContext) -> RawEdges:
    """Read the entry in row i and column j as the edge i → j."""
    header = _has_header(table, node_data, context)
    body = table.with_header_row() if header else table
    # A first column of ids has no repeats. Without this, a matrix that lost its last row would seem to have one.
    labelled = body.width == len(body) + 1 and len(body.distinct(0)[0]) == len(body)
    if not len(body) or body.width != len(body) + labelled:
        raise InputError(
            f"edges has {len(body)} row(s) of {body.width} cells, but a matrix must be square, apart from a "
            "header and a column of ids. Complete it, or if it is a list, set edge_layout=list."
        )
    columns = list(range(labelled, body.width))
    column_ids = [as_id(name) for name in table.first_row[labelled:]] if header else None
    row_ids = [as_id(body.cell(row, 0)) for row in range(len(body))] if labelled else None
    range_index = [str(number) for number in range(len(body))]
    has_range_index = (row_ids or column_ids) == (column_ids or row_ids) == range_index
    if has_range_index and node_data.ids and not set(node_data.ids).issuperset(range_index):
        column_ids = row_ids = None  # What pandas writes for a matrix with no ids.

    ids = node_data.ids or column_ids or row_ids
    if ids and (column_ids or row_ids):
        if not node_data.ids:
            _check_count(len(body), len(node_data))
            context.warn("The readings have no ids, so they are taken to be in the order of the matrix in edges.")
        names = {"header": column_ids, "first column": row_ids}
        labels = {where: listed for where, listed in names.items() if listed}
        for where, listed in labels.items():
            _check_unique(listed, body, where)
        targets = IdIndex(ids).find(to_texts(column_ids or row_ids))
        sources = IdIndex(ids).find(to_texts(row_ids)) if row_ids else targets
    else:
        labels = {}
        sources = targets = _in_order(len(body), node_data, context)

    values = read_numbers(body, columns, context, finite=False)
    own_column = np.arange(len(body))
    if row_ids and column_ids:
        own_column = IdIndex(column_ids).find(to_texts(row_ids))
    is_off_diagonal = own_column[:, None] != np.arange(len(body))
    off_diagonal = values[is_off_diagonal]
    diagonal = values[~is_off_diagonal]
    # A distance matrix has a zero diagonal and no zeros elsewhere.
    likely = not (diagonal > 0).any() and (
        np.isinf(off_diagonal).any() or ((off_diagonal > 0).all() and (off_diagonal > 1).any())
    )
    is_binary = not context.options.edge_values and np.isin(values[~np.isnan(values)], (0, 1)).all()
    distances = not is_binary and are_distances(bool(likely), context)
    for where, listed in labels.items():
        found = targets if where == "header" else sources
        if unknown := [listed[position] for position in np.flatnonzero(found == ABSENT)]:
            make_error = partial(_label_error, body, where, unknown[0])
            leave_out_unknown(unknown, found, node_data, context, distances=distances, make_error=make_error)
    # If 0 means no edge, an explicit NaN is an error.
    invalid = np.isnan(values) & body.filled[:, columns] & (not distances and (off_diagonal == 0).any())
    check_values(np.where(invalid, -1, values), body, columns, distances)
    if blank := np.count_nonzero(np.isnan(off_diagonal)):
        context.warn(f"{blank} cell(s) of the matrix in edges have no value, and are read as no edge.")
    present = np.isfinite(values)
    if not distances:
        present &= values != 0
    elif present[is_off_diagonal].all() and (zeros := np.count_nonzero(off_diagonal == 0)):
        context.warn(
            f"{zeros} distance(s) of 0 between different sensors are read as no edge. If they are real, "
            "send the distances as a list."
        )
        present &= values != 0
    row, column = np.nonzero(present & np.outer(sources != ABSENT, targets != ABSENT))
    ends = np.stack([sources[row], targets[column]])
    return RawEdges(ends, values[row, column], body.rows[row], ids, distances, is_matrix=True)


def _has_header(table: Table, node_data: NodeData, context: ReadContext) -> bool:
    if (stated := table.stated_header(context.options.edges_header)) is not None:
        return stated
    if len(table) != table.width:
        return len(table) == table.width + 1
    names = [as_id(name) for name in table.first_row[1:]]
    if len(set(names)) < len(names) or not names:
        return False
    kinds = table.kinds[0]
    if set(names) != {as_id(table.cell(row, 0)) for row in range(1, len(table))}:
        return bool((kinds != NUMBER).all() or (kinds[0] != NUMBER and len(table) != node_data.listed_count))
    return bool(kinds[0] != NUMBER or len(table) != node_data.listed_count)


def _label_error(table: Table, where: str, name: str, complaint: str) -> InputError:
    shape = f"edges is read as a matrix of {len(table)} by {len(table)}"
    return InputError(f"{shape}, whose {where} has {show(name)}, {complaint}")


def _check_unique(names: list[str], table: Table, where: str) -> None:
    seen: dict[str, int] = {}
    for position, name in enumerate(names):
        if seen.setdefault(name, position) != position:
            raise _label_error(table, where, name, "twice. Give each sensor one row and one column.")


def _check_count(size: int, nodes: int) -> None:
    if size != nodes:
        raise InputError(
            f"edges is a matrix of {size} by {size} that cannot be matched by id, but there are {nodes} sensors. "
            "Give it a row and a column for each, or put the ids in the header of both files."
        )


def _in_order(size: int, node_data: NodeData, context: ReadContext) -> Ints:
    """Return the node index of each row of a matrix that has no ids."""
    if size == node_data.listed_count + len(node_data.unread):
        node_data.refuse_unread(node_data.unread)
    _check_count(size, node_data.listed_count)
    if node_data.ids and not node_data.listed:
        raise InputError(
            "The matrix in edges has no ids, and the rows of series list the sensors in no fixed order. "
            "Put the ids in the matrix's header, or send them in its order as nodes."
        )
    start = f": {show(node_data.listed[:7])}" if node_data.listed else ""
    context.warn(
        f"The matrix in edges has no ids, so it is taken to follow the order that the sensors are listed in{start}."
    )
    if not node_data.ids or not node_data.listed:
        return np.arange(size)
    positions = node_data.index.find(to_texts(node_data.listed))
    if (absent := positions == ABSENT).any():
        name = node_data.listed[first(absent)[0]]
        node_data.refuse_unread([name])
        raise InputError(f"The matrix in edges has {show(name)}, an id that has no readings. Add its readings.")
    return positions
