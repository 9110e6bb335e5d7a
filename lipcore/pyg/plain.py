"""A layered lipserve model as PyTorch Geometric layers. This file needs only torch and PyG, so it can be copied out."""

import math
from collections.abc import Mapping

import torch
from torch import Tensor, nn
from torch_geometric.nn import GCNConv, GraphConv, SAGEConv, TAGConv, global_add_pool, global_mean_pool
from torch_geometric.utils import add_remaining_self_loops, coalesce, remove_self_loops, scatter


class MaxMin(nn.Module):
    def forward(self, x: Tensor) -> Tensor:
        left, right = x.chunk(2, dim=-1)
        return torch.cat([left.maximum(right), left.minimum(right)], dim=-1)


def conv_of(weights: Mapping[int, Tensor], bias: Tensor, *, sage: str | None) -> nn.Module:
    """Return a PyG layer that computes Σ_k M^k h W_kᵀ + b, where `weights` maps each hop k to W_k [out, in].

    M is `SAGEConv`'s aggregation `sage` if that is given, and otherwise the edge weights that the layer is called with.
    """
    outputs, inputs = next(iter(weights.values())).shape
    hops = set(weights)
    conv: nn.Module
    if sage and hops == {0, 1}:
        conv = SAGEConv(inputs, outputs, aggr=sage)
        state = {"lin_r.weight": weights[0], "lin_l.weight": weights[1], "lin_l.bias": bias}
    elif hops == {0, 1}:
        conv = GraphConv(inputs, outputs)
        state = {"lin_root.weight": weights[0], "lin_rel.weight": weights[1], "lin_rel.bias": bias}
    elif hops == {1}:
        conv = GCNConv(inputs, outputs, normalize=False)
        state = {"lin.weight": weights[1], "bias": bias}
    else:
        conv = TAGConv(inputs, outputs, K=max(hops), normalize=False)
        zero = torch.zeros(outputs, inputs)
        state = {"bias": bias, **{f"lins.{k}.weight": weights.get(k, zero) for k in range(max(hops) + 1)}}
    conv.double().load_state_dict(state)
    return conv


def distinct_edges(edge_index: Tensor, edge_weight: Tensor | None, nodes: int) -> tuple[Tensor, Tensor]:
    """Coalesce the edges as lipserve does: a duplicate edge counts once, and an edge of weight 0 is dropped."""
    if edge_index.layout != torch.strided or edge_index.is_floating_point():
        raise ValueError("edge_index must be a [2, E] tensor of node positions. Convert an adj_t to that.")
    count = edge_index.shape[1]
    if edge_weight is None:
        edge_weight = torch.ones(count, device=edge_index.device)
    if edge_weight.shape not in ((count,), (count, 1)) or not (edge_weight >= 0).all():
        raise ValueError(f"edge_weight must hold one weight for each of the {count} edges, none negative or NaN.")
    weight = edge_weight.reshape(-1)
    distinct, (largest, negated) = coalesce(edge_index, [weight, -weight], nodes, reduce="max")
    if (largest != -negated).any():
        raise ValueError("One edge is listed with two different weights. Merge them first, for example with coalesce.")
    return distinct[:, largest > 0], largest[largest > 0]


class PlainGNN(nn.Module):
    """Maps raw features to logits, or to regression outputs in raw units. It uses float64 until `.float()`."""

    def __init__(
        self,
        convs: list[nn.Module],
        act: nn.Module,
        tables: Mapping[str, Tensor],
        *,
        aggregation: str,
        loop_weight: float | None,
        weighted: bool,
        pooling: str | None,
        clock: bool,
        linear_layers: tuple[int, ...] = (),
        head_layers: int = 0,
    ) -> None:
        """`tables` holds the buffers that the model needs: offsets, gains, per-node biases and the linear path.

        No activation follows the layers whose positions are in `linear_layers`. The last `head_layers` run after the
        pooling, and read no edges.
        """
        super().__init__()
        self.convs = nn.ModuleList(convs)
        self.act = act
        self.aggregation = aggregation
        self.loop_weight = loop_weight
        self.weighted = weighted
        self.pooling = pooling
        self.clock = clock
        self.linear_layers = linear_layers
        self.head_layers = head_layers
        for name, table in tables.items():
            self.register_buffer(name, table)

    def operator(self, edge_index: Tensor, weight: Tensor, nodes: int) -> tuple[Tensor, Tensor]:
        """Return the graph operator M as `edge_index` and normalised edge weights."""
        if self.loop_weight is None:
            edge_index, weight = remove_self_loops(edge_index, weight)
        elif self.loop_weight:
            edge_index, weight = add_remaining_self_loops(edge_index, weight, self.loop_weight, nodes)
        source, target = edge_index
        counted = torch.ones_like(weight) if self.aggregation == "mean_by_count" else weight
        in_degree = scatter(counted, target, dim_size=nodes)
        out_degree = scatter(counted, source, dim_size=nodes)
        divisor = torch.ones_like(weight) if self.aggregation == "sum" else in_degree[target]
        if self.aggregation.startswith("sym"):
            divisor = (divisor * (out_degree if self.aggregation == "sym" else in_degree)[source]).sqrt()
        return edge_index, weight / divisor.where(divisor > 0, math.inf)

    def forward(
        self,
        x: Tensor,
        edge_index: Tensor,
        edge_weight: Tensor | None = None,
        batch: Tensor | None = None,
        seconds: float | None = None,
    ) -> Tensor:
        """`x` is [N, F], or [window, N, F] for a forecast, whose last step is `seconds` after midnight."""
        tables = dict(self.named_buffers(recurse=False))
        like = next(self.parameters())
        z = (x.transpose(0, 1).flatten(1) if x.ndim == 3 else x).to(like)
        if self.clock:
            if seconds is None:
                raise ValueError("This forecast reads the time of day. Pass seconds, counted from midnight.")
            angle = 2 * math.pi * seconds / 86400
            waves = like.new_tensor([wave(harmonic * angle) for harmonic in (1, 2) for wave in (math.sin, math.cos)])
            z = torch.cat([z, waves.expand(len(z), -1)], dim=1)
        z = z - tables.get("input_offset", 0)
        edge_index, edge_weight = distinct_edges(edge_index, edge_weight, len(z))
        if not self.weighted:
            edge_weight = like.new_ones(edge_index.shape[1])
        entries = self.operator(edge_index, edge_weight.to(like), len(z))
        h = z * tables.get("input_gain", 1)
        pool = global_add_pool if self.pooling == "sum" else global_mean_pool
        for index, conv in enumerate(self.convs):
            if index and index - 1 not in self.linear_layers:
                h = self.act(h)
            if index == len(self.convs) - self.head_layers:
                h = pool(h, batch)
            h = (conv(h, edge_index) if isinstance(conv, SAGEConv) else conv(h, *entries)) + tables.get(
                f"bias_{index}", 0
            )
        h = h * tables.get("output_gain", 1)
        if "linear_path" in tables:
            h = h + (z.flatten() @ tables["linear_path"]).view_as(h)
        if self.pooling and not self.head_layers:
            h = pool(h, batch)
        return (h + tables.get("output_offset", 0)).to(x.dtype if x.is_floating_point() else like.dtype)
