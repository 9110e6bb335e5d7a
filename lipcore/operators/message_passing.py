"""The edges one by one, for a model that computes a message on each."""

from dataclasses import replace

import numpy as np
import torch
from scipy.sparse import csr_array

from lipcore.graph.graph import Edges
from lipcore.operators.product import SparseProduct
from lipcore.operators.sparse import adjacency


class MessagePassing:
    """One link for each entry of M. An undirected edge is two, and a self-loop is none."""

    def __init__(self, matrix: csr_array, edges: Edges, *, device: torch.device, dtype: torch.dtype) -> None:
        """`matrix` is M for these edges, without self-loops."""
        listed = adjacency(replace(edges, weight=np.arange(1.0, len(edges) + 1)), None)
        attr = None if edges.attr is None else edges.attr[listed.data.astype(np.int64) - 1]
        targets = np.repeat(np.arange(edges.nodes), np.diff(matrix.indptr))
        sources = matrix.indices
        weights = matrix.data
        if not matrix.nnz:
            # A link of weight 0 keeps every tensor from being empty.
            targets = np.zeros(1, int)
            sources = np.zeros(1, np.int32)
            weights = np.zeros(1)
            attr = None if attr is None else np.zeros((1, attr.shape[1]))
        links = np.arange(len(weights))
        shape = (len(weights), edges.nodes)
        self.at_targets, self.at_sources, self.total = (
            SparseProduct(one, symmetric=False, device=device, dtype=dtype)
            for one in (
                csr_array((np.ones(len(links)), (links, targets)), shape=shape),
                csr_array((np.ones(len(links)), (links, sources)), shape=shape),
                csr_array((weights, (targets, links)), shape=shape[::-1]),
            )
        )
        self.attr = None if attr is None else torch.from_numpy(attr).to(device, dtype)
