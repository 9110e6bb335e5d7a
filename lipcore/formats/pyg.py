"""A PyTorch Geometric `Data` object to a checked graph, without importing torch-geometric."""

from dataclasses import replace
from typing import Any, Protocol, runtime_checkable

import numpy as np
import torch

from lipcore.graph.document import FIELDS, from_document
from lipcore.graph.graph import Graph


@runtime_checkable
class Data(Protocol):
    """What is needed of `torch_geometric.data.Data`."""

    def to_dict(self) -> dict[str, Any]: ...


def from_pyg(data: Data) -> Graph:
    """Read the attributes that a graph document has.

    In PyG each listed edge is directed. The graph is undirected if every edge is listed both ways with the
    same weight, unless a `directed` attribute says otherwise.
    """
    stored = data.to_dict()
    stored.setdefault("graph_index", stored.get("batch"))
    document = {name: _plain(stored[name]) for name in FIELDS if name in stored}
    if document.get("directed") is not None:
        return from_document(document)
    graph = from_document(document | {"directed": True})
    edges = graph.edges
    sources, targets = edges.index
    reverse = np.lexsort((sources, targets))
    mirrored = np.array_equal(edges.index[::-1, reverse], edges.index) and all(
        values is None or np.array_equal(values[reverse], values) for values in (edges.weight, edges.attr)
    )
    if not mirrored:
        return graph
    once = sources <= targets
    attr = None if edges.attr is None else edges.attr[once]
    edges = replace(edges, index=edges.index[:, once], weight=edges.weight[once], attr=attr, directed=False)
    return replace(graph, edges=edges)


def _plain(value: Any) -> Any:
    if not isinstance(value, torch.Tensor):
        return value
    tensor = value.detach().cpu().to_dense()
    return (tensor.float() if tensor.dtype == torch.bfloat16 else tensor).numpy()
