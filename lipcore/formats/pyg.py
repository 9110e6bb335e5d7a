"""Converts a PyTorch Geometric `Data` to a validated graph, without importing torch-geometric."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any, Protocol, runtime_checkable

import numpy as np
import torch

from lipcore.errors import InputError
from lipcore.graph.document import FIELDS, from_document
from lipcore.graph.graph import Graph


@runtime_checkable
class Data(Protocol):
    """The part of `torch_geometric.data.Data` that is used here."""

    def to_dict(self) -> dict[str, Any]: ...


def from_pyg(data: Data) -> Graph:
    """Read the attributes that a graph document has.

    In PyG each listed edge is directed. The graph is undirected if every edge is listed both ways with the
    same weight, unless a `directed` attribute says otherwise.
    """
    return read_data(data.to_dict())


def read_data(attributes: Mapping[str, Any]) -> Graph:
    """Do what `from_pyg` does, given the attributes of a `Data` by name."""
    present = _with_edge_index(attributes)
    present.setdefault("graph_index", present.get("batch"))
    document = {name: _to_numpy(present[name]) for name in FIELDS if name in present}
    if document.get("directed") is not None:
        return from_document(document)
    graph = from_document(document | {"directed": True})
    edges = graph.edges
    sources, targets = edges.index
    reverse = np.lexsort((sources, targets))
    symmetric = np.array_equal(edges.index[::-1, reverse], edges.index) and all(
        values is None or np.array_equal(values[reverse], values) for values in (edges.weight, edges.attr)
    )
    if not symmetric:
        return graph
    upper = sources <= targets
    attr = None if edges.attr is None else edges.attr[upper]
    edges = replace(edges, index=edges.index[:, upper], weight=edges.weight[upper], attr=attr, directed=False)
    return replace(graph, edges=edges)


def read_adj_t(adj_t: Any) -> tuple[torch.Tensor, torch.Tensor]:
    """Return `edge_index` [2, E] and the weights [E] of a transposed adjacency matrix, whose rows are targets."""
    if hasattr(adj_t, "to_torch_sparse_coo_tensor"):  # A SparseTensor of the torch-sparse package.
        adj_t = adj_t.to_torch_sparse_coo_tensor()
    if not isinstance(adj_t, torch.Tensor) or adj_t.ndim != 2:
        raise InputError("adj_t must be an [N, N] tensor, with one weight per edge. Give edge_index instead.")
    entries = adj_t.detach().cpu().to_sparse_coo().coalesce()
    return entries.indices().flip(0), entries.values()


def _with_edge_index(attributes: Mapping[str, Any]) -> dict[str, Any]:
    present = {name: value for name, value in attributes.items() if value is not None}
    if "edge_index" in present or "edges" in present:
        return present
    if "adj_t" in present:
        if "edge_weight" in present:
            raise InputError("The Data has edge_weight beside adj_t, whose values are the weights. Remove one of them.")
        present["edge_index"], present["edge_weight"] = read_adj_t(present["adj_t"])
    elif "adj" in present:
        raise InputError("The Data has its edges in adj, which is not read. Give them as edge_index or adj_t.")
    return present


def _to_numpy(value: Any) -> Any:
    if not isinstance(value, torch.Tensor):
        return value
    tensor = value.detach().cpu().to_dense()
    return (tensor.float() if tensor.dtype == torch.bfloat16 else tensor).numpy()
