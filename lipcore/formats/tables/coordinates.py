"""Reads the coordinate columns of a node table."""

from collections.abc import Collection
from dataclasses import replace

import numpy as np

from lipcore.errors import InputError
from lipcore.formats.reading import ReadContext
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
            coordinates = read_numbers(table, columns, replace(context, warnings=[], guesses=[]))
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
