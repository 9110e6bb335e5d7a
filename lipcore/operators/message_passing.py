"""Gather and scatter as sparse products, for a network that computes a message on each edge."""

from dataclasses import replace

import numpy as np
import torch
from scipy.sparse import csr_array

from lipcore.graph.graph import Edges
from lipcore.operators.product import SparseProduct
from lipcore.operators.sparse import adjacency


class MessagePassing:
    """The E directed edges of M. An undirected edge counts twice, and self-loops are left out.

    Attributes:
        at_targets: Gathers the row of each edge's target, from [N, width] to [E, width]. It is PyG's `x_i`.
        at_sources: Gathers the row of each edge's source. It is PyG's `x_j`.
        total: Sums the messages [E, width] at their targets, weighted by the entries of M.
        attr: The edge attributes [E, attributes] in the same order, if there are any.
    """

    def __init__(self, matrix: csr_array, edges: Edges, *, device: torch.device, dtype: torch.dtype) -> None:
        """`matrix` is M for these edges, without self-loops."""
        edge_numbers = adjacency(replace(edges, weight=np.arange(1.0, len(edges) + 1)), None)
        attr = None if edges.attr is None else edges.attr[edge_numbers.data.astype(np.int64) - 1]
        targets = np.repeat(np.arange(edges.nodes), np.diff(matrix.indptr))
        sources = matrix.indices
        weights = matrix.data
        if not matrix.nnz:
            # One edge of weight 0 keeps the tensors from being empty.
            targets = np.zeros(1, int)
            sources = np.zeros(1, np.int32)
            weights = np.zeros(1)
            attr = None if attr is None else np.zeros((1, attr.shape[1]))
        edge_ids = np.arange(len(weights))
        shape = (len(weights), edges.nodes)
        self.at_targets, self.at_sources, self.total = (
            SparseProduct(incidence, symmetric=False, device=device, dtype=dtype)
            for incidence in (
                csr_array((np.ones(len(edge_ids)), (edge_ids, targets)), shape=shape),
                csr_array((np.ones(len(edge_ids)), (edge_ids, sources)), shape=shape),
                csr_array((weights, (targets, edge_ids)), shape=shape[::-1]),
            )
        )
        self.attr = None if attr is None else torch.from_numpy(attr).to(device, dtype)
