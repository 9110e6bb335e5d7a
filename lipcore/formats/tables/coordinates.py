"""Reads the coordinate columns of a node table."""

from collections.abc import Collection

import numpy as np

from lipcore.errors import InputError
from lipcore.formats.reading import ReadContext
from lipcore.formats.tables.cells import NUMBER
from lipcore.formats.tables.numbers import read_numbers
from lipcore.formats.tables.table import Table
from lipcore.graph.coordinates import from_degrees
from lipcore.numerics.rounding import Floats

_DEGREES = (("longitude", "lon", "lng", "long"), ("latitude", "lat"))
_PAIRS = (_DEGREES, (("easting", "east"), ("northing", "north")), (("x", "xcoord", "posx"), ("y", "ycoord", "posy")))


def read_coordinates(table: Table, among: Collection[int], context: ReadContext) -> Floats | None:
    """Return east and north [N, 2], if two of the columns `among` have the names of coordinates."""
    for pair in _PAIRS:
        columns = [column for names in pair for column in table.columns_named(names, among)[:1]]
        if len(columns) < 2:
            continue
        try:
            coordinates = read_numbers(table, columns, context.scratch())
        except InputError as error:
            context.warn(f"The coordinates are ignored. {error}")
            return None
        context.warn(f"In nodes, {' and '.join(map(table.describe_column, columns))} place the nodes on the map.")
        return (
            from_degrees(coordinates)
            if pair is _DEGREES and not (np.abs(coordinates) > (360, 90)).any()
            else coordinates
        )
    return None


def guess_coordinates(table: Table, among: Collection[int], context: ReadContext) -> Floats | None:
    """Do the same for a table without a header, if just two columns hold fractions, and these can be degrees."""
    columns = [column for column in among if table.kind(column) == NUMBER and not table.could_be_ids(column)]
    if len(columns) != 2:
        return None
    try:
        degrees = read_numbers(table, columns, context.scratch())
    except InputError as error:
        context.warn(f"The coordinates are ignored. {error}")
        return None
    for latitude in (0, 1):
        coordinates = degrees[:, [1 - latitude, latitude]]
        if not (np.abs(coordinates) > (360, 90)).any():
            context.guess(
                f"In nodes, {table.describe_column(columns[latitude])} is read as the latitude and "
                f"{table.describe_column(columns[1 - latitude])} as the longitude, for the map.",
                "name them in a header",
            )
            return from_degrees(coordinates)
    return None
