"""A lipserve forecast round its PyG layers. Like `plain.py`, this file needs only torch and PyG."""

import math
from collections.abc import Mapping, Sequence

import torch
from torch import Tensor, nn
from torch_geometric.utils import coalesce

from lipcore.pyg.plain import PlainGNN, distinct_edges


class PlainForecast(nn.Module):
    """Fills in missing readings, runs `gnn`, and holds the result to the consensus and the target's range."""

    def __init__(
        self,
        gnn: PlainGNN,
        tables: Mapping[str, Tensor],
        *,
        known: Sequence[int],
        clock_columns: int,
        target_range: tuple[float, float],
    ) -> None:
        """`tables` holds the tensors of the model's file, with `_` for `.` in their names."""
        super().__init__()
        self.gnn = gnn
        self.known = list(known)
        self.clock_columns = clock_columns
        self.target_range = target_range
        for name, table in tables.items():
            self.register_buffer(name, table)

    def forward(
        self,
        x: Tensor,
        edge_index: Tensor,
        edge_weight: Tensor | None = None,
        batch: Tensor | None = None,
        seconds: float | None = None,
        *,
        weekday: int | None = None,
        future: Tensor | None = None,
    ) -> Tensor:
        """Return the forecast [N, horizon] in raw units.

        Args:
            x: The window [window, N, F], with NaN for a missing reading.
            seconds: The time of the window's last step, counted from midnight.
            weekday: That of the first step that is forecast: 0 is Monday, and 6 is Sunday or a holiday.
            future: The known features, [horizon, N, K].
        """
        tables = dict(self.named_buffers(recurse=False))
        offset = tables["input_offset"]
        nodes = x.shape[1]
        columns = [self.filled(x.to(offset), tables).transpose(0, 1).flatten(1)]
        if self.known:
            if future is None:
                raise ValueError("This forecast reads known features. Pass future, as [horizon, N, K].")
            ahead = future.to(offset)
            columns.append(ahead.where(~ahead.isnan(), offset[..., self.known]).transpose(0, 1).flatten(1))
        inputs = torch.cat([*columns, offset.new_tensor(self.times(seconds, weekday)).expand(nodes, -1)], dim=1)
        if "correlation_edges_weights" in tables:
            edge_index, edge_weight = self.with_correlation_edges(*distinct_edges(edge_index, edge_weight, nodes))
        outputs = self.gnn(inputs, edge_index, edge_weight, batch)
        if "consensus_weights" in tables:
            read = ((inputs - offset) / tables["input_scale"])[:, tables["consensus_columns"]][
                tables["consensus_peers"]
            ]
            estimates = torch.einsum("ngsp,ngspt->ngt", read, tables["consensus_weights"]) + tables["consensus_bias"]
            faults = estimates.shape[1] // 2
            low, high = estimates.sort(dim=1).values[:, faults - 1 : faults + 1].unbind(1)
            ends = torch.stack([low - tables["consensus_margin"], high + tables["consensus_margin"]])
            outputs = outputs.clamp(*(tables["output_offset"] + tables["output_scale"] * ends))
        return torch.clamp(outputs, *self.target_range).to(x.dtype if x.is_floating_point() else offset.dtype)

    def times(self, seconds: float | None, weekday: int | None) -> list[float]:
        if not self.clock_columns:
            return []
        if seconds is None:
            raise ValueError("This forecast reads the time of day. Pass seconds, counted from midnight.")
        angle = 2 * math.pi * seconds / 86400
        waves = [wave(harmonic * angle) for harmonic in (1, 2) for wave in (math.sin, math.cos)]
        if self.clock_columns == len(waves):
            return waves
        if weekday not in range(7):
            raise ValueError("This forecast reads the day of the week. Pass weekday, from 0 for Monday to 6.")
        return waves + [float(day == weekday) for day in range(7)]

    def filled(self, x: Tensor, tables: Mapping[str, Tensor]) -> Tensor:
        """Each NaN takes the node's nearest reading while that is recent, and else what its donors say."""
        present = ~x.isnan()
        if present.all():
            return x
        steps, nodes, features = x.shape
        means = tables["input_offset"][..., :features].expand(nodes, -1)
        centred = (x - means).where(present, 0)
        positions = torch.arange(steps, device=x.device)
        shifts = positions[None] - positions[:, None]
        # An earlier reading wins a tie.
        ranks = (2 * shifts.abs() + (shifts > 0))[..., None, None].where(present, 4 * steps)
        rank, nearest = ranks.min(dim=1)
        values = centred.gather(0, nearest)
        if "donors_nodes" in tables:
            step, node, feature = (rank // 2 > tables["imputer_max_age"]).nonzero(as_tuple=True)
            donors = (step[:, None], tables["donors_nodes"][feature, node], feature[:, None])
            live = present[donors]
            identity = torch.eye(live.shape[1]).to(x)
            covariance = tables["donors_covariance"][feature, node].where(live[:, :, None] & live[:, None], identity)
            weights = torch.linalg.solve(
                covariance, (tables["donors_cross_covariance"][feature, node] * live)[..., None]
            )
            estimates = (weights[..., 0] * centred[donors]).sum(dim=1)
            values = values.index_put(
                (step, node, feature), estimates.where(live.any(dim=1), values[step, node, feature])
            )
        return x.where(present, means + values)

    def with_correlation_edges(self, edge_index: Tensor, edge_weight: Tensor) -> tuple[Tensor, Tensor]:
        weights = self.get_buffer("correlation_edges_weights")
        nodes, places = weights.nonzero(as_tuple=True)
        pairs = torch.stack([nodes, self.get_buffer("correlation_edges_neighbours")[nodes, places]])
        added = weights[nodes, places].double()
        every_weight = torch.cat([edge_weight.float().double(), added, added])
        index, merged = coalesce(torch.cat([edge_index, pairs, pairs.flip(0)], dim=1), every_weight, len(weights))
        return index, merged.float()
