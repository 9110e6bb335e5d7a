"""The same networks in PyTorch Geometric, with its best settings."""

import warnings
from collections.abc import Iterator
from itertools import pairwise

import torch
from torch import Tensor
from torch_geometric.nn import GCNConv, SAGEConv
from torch_geometric.utils import to_torch_csr_tensor, to_undirected

from lipcore import Graph


class Peer(torch.nn.Module):
    """ReLU between the layers, with the normalisation cached."""

    def __init__(self, architecture: str, widths: list[int], adjacency: Tensor) -> None:
        super().__init__()
        pairs = pairwise(widths)
        made = [GCNConv(*pair, cached=True) if architecture == "gcn" else SAGEConv(*pair) for pair in pairs]
        self.layers = torch.nn.ModuleList(made).to(adjacency.device)
        self._adjacency = adjacency

    def forward(self, x: Tensor) -> Tensor:
        for position, layer in enumerate(self.layers):
            x = layer(x.relu() if position else x, self._adjacency)
        return x


def peers(graph: Graph, architecture: str, widths: list[int], device: torch.device) -> Iterator[tuple[str, Peer]]:
    """One for each form of adjacency. Time them all, and take the faster."""
    warnings.filterwarnings("ignore", message="Sparse")
    edges = to_undirected(torch.from_numpy(graph.edges.index).long())
    yield "CSR", Peer(architecture, widths, to_torch_csr_tensor(edges, size=graph.nodes).to(device))
    yield "edge_index", Peer(architecture, widths, edges.to(device))
