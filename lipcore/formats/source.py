"""`read_graph`, the entry point for a graph that is already in arrays."""

from collections.abc import Mapping
from os import PathLike
from pathlib import Path
from typing import Any

from lipcore.errors import InputError
from lipcore.formats.npz import read_arrays
from lipcore.formats.pyg import Data, from_pyg
from lipcore.graph.document import from_document
from lipcore.graph.graph import Graph

GraphSource = Graph | Data | Mapping[str, Any] | str | PathLike[str]


def read_graph(source: GraphSource) -> Graph:
    """Check a PyG `Data`, a graph document (a mapping of lists or numpy arrays) or the path of an `.npz`."""
    if isinstance(source, Graph):
        return source
    if isinstance(source, Mapping):
        return from_document(source)
    if isinstance(source, str | PathLike):
        arrays, warnings = read_arrays(Path(source))
        return from_document(arrays, warnings=warnings)
    if isinstance(source, Data):
        return from_pyg(source)
    raise InputError(
        f"A {type(source).__name__} is not a graph. Pass a PyG Data, a dict with x and edge_index, "
        "or the path of an .npz file."
    )
