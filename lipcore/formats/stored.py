"""Stores a graph in a safetensors file, and its coordinates in another. See docs/reference/storage.md."""

import json
from pathlib import Path
from typing import Any

import numpy as np
import safetensors

from lipcore.errors import InputError, show
from lipcore.graph.arrays import Array
from lipcore.graph.coordinates import read_pos
from lipcore.graph.graph import Edges, Graph, Labels
from lipcore.powerflow.case import Case

FORMAT_VERSION = 1
_VERSION_WITH_CASE = 2
"""A graph with a power-flow case has a higher version, so an older release reports it as too new, not as damaged."""
_METADATA_KEY = "lipserve"
_NAME_LISTS = ("node_ids", "feature_names", "timestamps")
_OPTIONAL_ARRAYS = ("split", "missing", "graph_index")


def save_graph(graph: Graph, path: Path) -> None:
    edges = graph.edges
    labels = graph.labels
    texts = {name: getattr(graph, name) for name in _NAME_LISTS}
    texts |= {"classes": labels and labels.classes, "label_names": labels and labels.names}
    arrays = {
        "x": graph.x,
        "edge_index": edges.index,
        "edge_weight": edges.weight,
        "edge_attr": edges.attr,
        "y": labels.values if labels else None,
        **{name: getattr(graph, name) for name in _OPTIONAL_ARRAYS},
        # As a tensor, because the ids of a large graph would not fit in the header.
        "texts": np.frombuffer(json.dumps(texts).encode(), np.uint8),
        "case": graph.case and np.frombuffer(graph.case.to_bytes(), np.uint8),
    }
    present = {name: array for name, array in arrays.items() if array is not None}
    metadata = {"format_version": _VERSION_WITH_CASE if graph.case else FORMAT_VERSION, "directed": edges.directed}
    _write(present, metadata, path)


def _write(arrays: dict[str, Array], metadata: dict[str, Any], path: Path) -> None:
    """Write a safetensors file. The library's own writers either copy the data twice, or hide why a write failed."""
    header: dict[str, Any] = {"__metadata__": {_METADATA_KEY: json.dumps(metadata)}}
    # The widest types go first, so that every array is aligned.
    names = sorted(arrays, key=lambda name: -arrays[name].itemsize)
    start = 0
    for name in names:
        array = arrays[name]
        kind = "BOOL" if array.dtype == bool else f"{array.dtype.kind.upper()}{8 * array.itemsize}"
        header[name] = {"dtype": kind, "shape": array.shape, "data_offsets": [start, start + array.nbytes]}
        start += array.nbytes
    text = json.dumps(header).encode()
    text += b" " * (-len(text) % 8)
    with path.open("wb") as file:
        file.write(len(text).to_bytes(8, "little") + text)
        for name in names:
            file.write(np.ascontiguousarray(arrays[name], arrays[name].dtype.newbyteorder("<")).reshape(-1).data)


def load_graph(path: Path) -> Graph:
    """Read what `save_graph` wrote. The content is not validated again, so the caller should compare its hash."""
    try:
        with safetensors.safe_open(path, framework="numpy") as file:
            metadata = json.loads(file.metadata()[_METADATA_KEY])
            if metadata["format_version"] not in (FORMAT_VERSION, _VERSION_WITH_CASE):
                raise InputError(
                    f"It has format version {show(metadata['format_version'])}, but this release reads "
                    f"versions up to {_VERSION_WITH_CASE}. Upgrade lipserve."
                )
            names = file.keys()
            return _assemble({name: file.get_tensor(name) for name in names}, metadata["directed"])
    except InputError:
        raise
    except (safetensors.SafetensorError, KeyError, TypeError, ValueError, IndexError) as error:
        raise InputError(f"It is damaged ({str(error)[:120]}). Restore it from a backup.") from None


def save_coordinates(pos: Array, path: Path) -> None:
    _write({"pos": pos}, {"format_version": FORMAT_VERSION}, path)


def load_coordinates(path: Path, nodes: int) -> Array:
    try:
        with safetensors.safe_open(path, framework="numpy") as file:
            version = json.loads(file.metadata()[_METADATA_KEY])["format_version"]
            pos = read_pos(file.get_tensor("pos"), nodes, []) if version == FORMAT_VERSION else None
    except (safetensors.SafetensorError, KeyError, TypeError, ValueError):
        pos = None
    if pos is None:
        raise InputError("They are damaged, or from a later release. Upload the data set again, or upgrade lipserve.")
    return pos


def _assemble(arrays: dict[str, Any], directed: bool) -> Graph:
    listed = json.loads(arrays["texts"].tobytes())
    texts: dict[str, Any] = {name: None if items is None else tuple(items) for name, items in listed.items()}
    x = arrays["x"]
    optional: dict[str, Any] = {name: arrays.get(name) for name in _OPTIONAL_ARRAYS}
    return Graph(
        x=x,
        edges=Edges(x.shape[-2], arrays["edge_index"], arrays["edge_weight"], arrays.get("edge_attr"), directed),
        labels=Labels(arrays["y"], texts["classes"], texts["label_names"]) if "y" in arrays else None,
        case=Case.from_bytes(arrays["case"].tobytes()) if "case" in arrays else None,
        **optional,
        **{name: texts[name] for name in _NAME_LISTS},
    )
