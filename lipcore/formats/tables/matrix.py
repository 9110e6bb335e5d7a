"""An adjacency or distance matrix, with or without labels, to pairs of nodes with their values."""

import numpy as np

from lipcore.errors import InputError, show
from lipcore.formats.reading import Reading
from lipcore.formats.sensors import Sensors
from lipcore.formats.tables.cells import NUMBER, TEXT, as_id
from lipcore.formats.tables.links import Links, are_distances, check_values, end_columns, positions
from lipcore.formats.tables.numbers import read_numbers
from lipcore.formats.tables.table import Table
from lipcore.graph.arrays import Ints

_WIDEST_LIST = 8


def is_matrix(table: Table, sensors: Sensors, reading: Reading) -> bool:
    options = reading.options
    if options.edge_layout or options.edge_columns:
        return options.edge_layout == "matrix"
    ids = set(sensors.ids or map(str, range(len(sensors) + 1)))
    if end_columns(table) and not ids.issuperset(table.top[1:]):
        return False
    if table.width > _WIDEST_LIST or table.width == len(sensors) == 1:
        return True
    if abs(len(table) - table.width) > 1 or (table.text_kinds[table.codes[1:, 1:3]] == TEXT).any():
        return False
    start = int(len(table) > 1)
    could_be_list = all(as_id(table.texts[code]) in ids for code in table.codes[start:, :2].flat)
    count = sensors.listed_count
    fits = {len(table), table.width} <= {count, count + 1}
    if table.width > 3:
        return fits or not could_be_list
    if not fits or not could_be_list:
        return fits
    square = table.codes[-count:, -count:]
    matrix = np.array_equal(square, square.T) or not table.top[0]
    reading.guess(f"edges is read as a {'matrix' if matrix else 'list'}.", "set edge_layout")
    return matrix


def read_matrix(table: Table, sensors: Sensors, reading: Reading) -> Links:
    """An entry is the edge from its row to its column."""
    header = _has_header(table, sensors, reading)
    body = table.headed() if header else table
    # A first column of ids has no repeats. Without this, a matrix that lost its last row would seem to have one.
    labelled = body.width == len(body) + 1 and len(body.distinct(0)[0]) == len(body)
    if not len(body) or body.width != len(body) + labelled:
        raise InputError(
            f"edges has {len(body)} row(s) of {body.width} cells, but a matrix must be square, apart from a "
            "header and a column of ids. Complete it, or if it is a list, set edge_layout=list."
        )
    columns = list(range(labelled, body.width))
    across = [as_id(name) for name in table.top[labelled:]] if header else None
    down = [as_id(body.cell(row, 0)) for row in range(len(body))] if labelled else None
    counted = [str(number) for number in range(len(body))]
    if (down or across) == (across or down) == counted and sensors.ids and not set(sensors.ids).issuperset(counted):
        across = down = None  # What pandas writes for a matrix with no ids.

    ids = sensors.ids or across or down
    if ids and (across or down):
        if not sensors.ids:
            _check_count(len(body), len(sensors))
            reading.warn("The readings have no ids, so they are taken to be in the order of the matrix in edges.")
        targets = _match(across or down or [], ids, body, "header" if across else "first column")
        sources = _match(down, ids, body, "first column") if down else targets
    else:
        sources = targets = _in_order(len(body), sensors, reading)

    values = read_numbers(body, columns, reading, finite=False)
    apart = sources[:, None] != targets
    between = values[apart]
    own = values[~apart]
    # Every sensor is at some distance from every other, and at none from itself.
    likely = not (own > 0).any() and (np.isinf(between).any() or ((between > 0).all() and (between > 1).any()))
    is_flags = not reading.options.edge_values and np.isin(values[~np.isnan(values)], (0, 1)).all()
    distances = not is_flags and are_distances(bool(likely), reading)
    # Where 0 stands for no edge, NaN is a fault.
    faulty = np.isnan(values) & (body.codes[:, columns] != 0) & (not distances and (between == 0).any())
    check_values(np.where(faulty, -1, values), body, columns, distances)
    if blank := np.count_nonzero(np.isnan(between)):
        reading.warn(f"{blank} cell(s) of the matrix in edges have no value, and are read as no edge.")
    present = np.isfinite(values)
    if not distances:
        present &= values != 0
    elif present[apart].all() and (zeros := np.count_nonzero(between == 0)):
        reading.warn(
            f"{zeros} distance(s) of 0 between different sensors are read as no edge. If they are real, "
            "send the distances as a list."
        )
        present &= values != 0
    row, column = np.nonzero(present)
    ends = np.stack([sources[row], targets[column]])
    return Links(ends, values[present], body.rows[row], ids, distances, is_matrix=True)


def _has_header(table: Table, sensors: Sensors, reading: Reading) -> bool:
    if table.separator is None or reading.options.edges_header is not None:
        return table.separator is None or bool(reading.options.edges_header)
    if len(table) != table.width:
        return len(table) == table.width + 1
    names = [as_id(name) for name in table.top[1:]]
    if len(set(names)) < len(names) or not names:
        return False
    kinds = table.text_kinds[table.codes[0]]
    if set(names) != {as_id(table.cell(row, 0)) for row in range(1, len(table))}:
        return bool((kinds != NUMBER).all() or (kinds[0] != NUMBER and len(table) != sensors.listed_count))
    return bool(kinds[0] != NUMBER or len(table) != sensors.listed_count)


def _match(names: list[str], ids: list[str], table: Table, where: str) -> Ints:
    def fault(position: int, complaint: str) -> InputError:
        shape = f"edges is read as a matrix of {len(table)} by {len(table)}"
        return InputError(f"{shape}, whose {where} has {show(names[position])}, {complaint}")

    seen: dict[str, int] = {}
    for position, name in enumerate(names):
        if seen.setdefault(name, position) != position:
            raise fault(position, "twice. Give each sensor one row and one column.")
    return positions(names, ids, fault)


def _check_count(size: int, sensors: int) -> None:
    if size != sensors:
        raise InputError(
            f"edges is a matrix of {size} by {size} that cannot be matched by id, but there are {sensors} sensors. "
            "Give it a row and a column for each, or put the ids in the header of both files."
        )


def _in_order(size: int, sensors: Sensors, reading: Reading) -> Ints:
    """The sensor of each row of a matrix that has no ids."""
    _check_count(size, sensors.listed_count)
    if sensors.ids and not sensors.listed:
        raise InputError(
            "The matrix in edges has no ids, and the rows of series list the sensors in no fixed order. "
            "Put the ids in the matrix's header, or send them in its order as nodes."
        )
    start = f": {show(sensors.listed[:7])}" if sensors.listed else ""
    reading.warn(
        f"The matrix in edges has no ids, so it is taken to follow the order that the sensors are listed in{start}."
    )
    if not sensors.ids or not sensors.listed:
        return np.arange(size)
    listed = sensors.listed
    return positions(
        listed, sensors.ids, lambda at, why: InputError(f"The matrix in edges has {show(listed[at])}, {why}")
    )
