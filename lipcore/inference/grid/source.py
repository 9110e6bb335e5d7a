"""What the library's functions take as the input of a `power_flow` model."""

from collections.abc import Mapping
from os import PathLike
from pathlib import Path

from lipcore.formats.npz import DEFAULT_LIMIT, read_arrays
from lipcore.formats.reading import ReadContext
from lipcore.formats.source import GraphSource, read_graph
from lipcore.graph.caps import Caps
from lipcore.inference.grid.readings import GridInput, from_graph, from_readings, own_schedule
from lipcore.models.model import Model

GridSource = GraphSource | bytes
"""A graph, a mapping with `x` and no edges, or a table of readings as a path or as bytes."""


def read_grid_input(model: Model, data: GridSource | None) -> GridInput:
    if data is None:
        return own_schedule(model)
    if isinstance(data, str | PathLike) and Path(data).suffix == ".npz":
        data = read_arrays(Path(data))[0]
    if isinstance(data, str | PathLike | bytes):
        from lipcore.inference.grid.tables import from_files  # It loads pandas.

        content = data if isinstance(data, bytes) else Path(data).read_bytes()
        return from_files(model, {"readings": content}, ReadContext.of({}, Caps.of(DEFAULT_LIMIT), model.file_options))
    if isinstance(data, Mapping) and data.keys().isdisjoint(("edge_index", "edges")):
        return from_readings(model, data)
    return from_graph(model, read_graph(data))
