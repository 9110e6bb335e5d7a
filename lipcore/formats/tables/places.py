"""The columns of a node table that say where each node is."""

from collections.abc import Collection
from dataclasses import replace

import numpy as np

from lipcore.errors import InputError
from lipcore.formats.reading import Reading
from lipcore.formats.tables.numbers import read_numbers
from lipcore.formats.tables.table import Table
from lipcore.graph.coordinates import from_degrees
from lipcore.numerics.rounding import Floats

_DEGREES = (("longitude", "lon", "lng", "long"), ("latitude", "lat"))
_PAIRS = (_DEGREES, (("easting", "east"), ("northing", "north")), (("x", "xcoord", "posx"), ("y", "ycoord", "posy")))


def read_places(table: Table, among: Collection[int], reading: Reading) -> Floats | None:
    """East and north for each row, if two of these columns are named like coordinates."""
    for pair in _PAIRS:
        columns = [column for names in pair for column in table.called(names, among)[:1]]
        if len(columns) < 2:
            continue
        try:
            places = read_numbers(table, columns, replace(reading, warnings=[], guesses=[]))
        except InputError as error:
            reading.warn(f"The coordinates are ignored. {error}")
            return None
        reading.warn(f"In nodes, {' and '.join(map(table.label, columns))} place the nodes on the map.")
        return from_degrees(places) if pair is _DEGREES and not (np.abs(places) > (360, 90)).any() else places
    return None
