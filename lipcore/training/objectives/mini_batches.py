"""The objective over fixed mini-batches. Each is a set of whole graphs, a set of snapshots, or the only graph."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace

import numpy as np
import torch
from torch import Tensor

from lipcore.graph.arrays import Array, Ints
from lipcore.graph.graph import TRAIN, Edges
from lipcore.networks.base import Network
from lipcore.networks.device_graph import DeviceGraph
from lipcore.networks.layered import as_batch
from lipcore.operators.sparse import SparseOperator
from lipcore.training.objectives.full_batch import Scores, ShuffledObjective
from lipcore.training.setup.plan import TrainingPlan

_EVALUATION_BATCH_NODES = 4096
"""About this many nodes are evaluated at once, so that their messages stay in the cache."""


@dataclass(frozen=True, eq=False)
class MiniBatch:
    inputs: Tensor
    device_graph: DeviceGraph
    rows: Tensor
    """The rows of the output that have a label in this split."""
    targets: Tensor


class MiniBatchObjective(ShuffledObjective):
    """It works for any network, since it needs only `Network.forward`."""

    @property
    def held(self) -> list[Tensor]:
        """The tensors that training keeps between steps, besides the data and the weights."""
        return []

    def _prepare_data(self, plan: TrainingPlan) -> None:
        self._training = self.blocks(TRAIN, plan.options.batch_size)
        self._validation = self.blocks(plan.examples.judging)

    def blocks(self, part: int, size: int | None = None) -> list[MiniBatch]:
        """Divides a split into mini-batches of about `size` graphs or snapshots. With no size, it keeps their order."""
        plan = self.plan
        graph = plan.graph
        edges = replace(graph.edges, attr=plan.standard_edge_attr())
        units = plan.units(part) if size is None else self._random.permutation(plan.units(part))
        size = size or max(_EVALUATION_BATCH_NODES * (1 if graph.x.ndim == 3 else graph.graphs) // graph.nodes, 1)
        groups = [np.sort(group) for group in np.array_split(units, -(-len(units) // size))]
        if graph.x.ndim == 3 or graph.graph_index is None:
            device_graph = DeviceGraph(plan.operator, edges, self.device, torch.float32, gain=plan.operator_gain)
            split = plan.examples.split
            labels = plan.labels.values
            return [
                self._mini_batch(plan.standard_inputs(group), device_graph, split[group] == part, labels[group])
                for group in groups
            ]
        inputs = plan.standard_inputs(np.arange(1))
        batches = []
        for group, nodes, batch_edges in parts(edges, graph.graph_index, groups):
            batch_operator = SparseOperator(batch_edges, plan.options.normalisation)
            operator, rows = plan.readout.mini_batch(batch_operator, graph, group, nodes)
            device_graph = DeviceGraph(operator, batch_edges, self.device, torch.float32, gain=plan.operator_gain)
            mask = plan.examples.split[:, rows] == part
            labels = plan.labels.values[:, rows]
            batches.append(self._mini_batch(inputs[:, nodes], device_graph, mask, labels))
        return batches

    def _mini_batch(self, inputs: Array, device_graph: DeviceGraph, mask: Array, labels: Array) -> MiniBatch:
        """Each array has a leading axis of snapshots."""
        targets = labels if self.classifies else self.plan.outputs.standardise(labels)
        return MiniBatch(
            as_batch(torch.from_numpy(inputs)).to(self.device),
            device_graph,
            torch.from_numpy(np.flatnonzero(mask.T)).to(self.device),
            torch.from_numpy(targets.swapaxes(0, 1)[mask.T]).to(self.device),
        )

    def labelled_outputs(self, network: Network, batch: MiniBatch, outputs: Tensor) -> Tensor:
        """Applies the readout to the node outputs, and selects the rows that have a label."""
        return network.pooled(outputs, batch.device_graph.pool).index_select(0, batch.rows) / self.plan.pooling_gain

    def _batch_loss(self, outputs: Tensor, batch: MiniBatch) -> Tensor:
        loss = self._loss(outputs, batch.targets)
        self._batch_losses.append(loss.detach())
        return loss

    def batch_outputs(self, network: Network, batch: MiniBatch) -> Tensor:
        return self.labelled_outputs(network, batch, network.forward(batch.inputs, batch.device_graph))

    @torch.no_grad()
    def assess(self, network: Network, batches: list[MiniBatch], loss: Tensor) -> Scores:
        """Evaluates the network on `batches`. `loss` is passed through as the training loss."""
        outputs = torch.cat([self.batch_outputs(network, batch) for batch in batches])
        targets = [batch.targets for batch in batches]
        return self._scores(loss, outputs, torch.cat(targets))

    @torch.no_grad()
    def __call__(self, network: Network) -> Scores:
        """The training loss is the mean over the latest epoch's batches."""
        first = self._training[0]
        loss = (
            torch.stack(self._batch_losses).mean()
            if self._batch_losses
            else self._loss(self.batch_outputs(network, first), first.targets)
        )
        self._batch_losses = []
        return self.assess(network, self._validation, loss)

    def _shuffled(self) -> Iterator[tuple[float, MiniBatch]]:
        for step, position in enumerate(self._random.permutation(len(self._training))):
            yield (step + 0.5) / len(self._training), self._training[position]

    def losses(self, network: Callable[[], Network], scores: Scores) -> Iterator[tuple[float, Tensor]]:
        for fraction, batch in self._shuffled():
            yield fraction, self._batch_loss(self.batch_outputs(network(), batch), batch)


def parts(edges: Edges, graph_index: Ints, groups: list[Ints]) -> Iterator[tuple[Ints, Ints, Edges]]:
    """Yields each group of graphs with its nodes and its induced subgraph."""
    group_of_graph = np.full(graph_index.max() + 1, len(groups))
    for position, group in enumerate(groups):
        group_of_graph[group] = position

    def by_group(group_ids: Ints) -> list[Ints]:
        return np.split(np.argsort(group_ids, kind="stable"), np.bincount(group_ids, minlength=len(groups)).cumsum())

    node_lists = by_group(group_of_graph[graph_index])
    edge_lists = by_group(group_of_graph[graph_index[edges.index[0]]])
    for group, nodes, edge_ids in zip(groups, node_lists, edge_lists, strict=False):
        index = np.searchsorted(nodes, edges.index[:, edge_ids])
        attr = None if edges.attr is None else edges.attr[edge_ids]
        yield group, nodes, Edges(len(nodes), index, edges.weight[edge_ids], attr, edges.directed)
