"""The objective over fixed mini-batches: sets of whole graphs, sets of snapshots, or the one graph that there is."""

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

_JUDGED_NODES = 4096
"""About this many are scored at once, so that their messages stay in the cache."""


@dataclass(frozen=True, eq=False)
class MiniBatch:
    inputs: Tensor
    device_graph: DeviceGraph
    rows: Tensor
    """The outputs that are scored."""
    targets: Tensor


class MiniBatchObjective(ShuffledObjective):
    """It suits any network, since it needs only `Network.forward`."""

    @property
    def held(self) -> list[Tensor]:
        """What training keeps from step to step, besides the data and the weights."""
        return []

    def _hold_data(self, plan: TrainingPlan) -> None:
        self._training = self.blocks(TRAIN, plan.options.batch_size)
        self._judging = self.blocks(plan.examples.judging)

    def blocks(self, part: int, size: int | None = None) -> list[MiniBatch]:
        """Each has about `size` graphs or snapshots. With no size, nothing is shuffled."""
        plan = self.plan
        graph = self.plan.graph
        edges = replace(graph.edges, attr=plan.standard_edge_attr())
        units = plan.units(part) if size is None else self._random.permutation(plan.units(part))
        size = size or max(_JUDGED_NODES * (1 if graph.x.ndim == 3 else graph.graphs) // graph.nodes, 1)
        groups = [np.sort(group) for group in np.array_split(units, -(-len(units) // size))]
        if graph.x.ndim == 3 or graph.graph_index is None:
            device_graph = DeviceGraph(plan.operator, edges, self.device, torch.float32, gain=plan.operator_gain)
            split = plan.examples.split
            labels = plan.labels.values
            return [self._block(plan.standard_inputs(g), device_graph, split[g] == part, labels[g]) for g in groups]
        inputs = plan.standard_inputs(np.arange(1))
        blocks = []
        for group, nodes, own in parts(edges, graph.graph_index, groups):
            inner = SparseOperator(own, plan.options.normalisation)
            operator, rows = plan.readout.mini_batch(inner, graph, group, nodes)
            device_graph = DeviceGraph(operator, own, self.device, torch.float32, gain=plan.operator_gain)
            chosen = plan.examples.split[:, rows] == part
            labels = plan.labels.values[:, rows]
            blocks.append(self._block(inputs[:, nodes], device_graph, chosen, labels))
        return blocks

    def _block(self, inputs: Array, device_graph: DeviceGraph, chosen: Array, labels: Array) -> MiniBatch:
        """Each array has a leading axis of snapshots."""
        targets = labels if self.classifies else self.plan.outputs.standardise(labels)
        return MiniBatch(
            as_batch(torch.from_numpy(inputs)).to(self.device),
            device_graph,
            torch.from_numpy(np.flatnonzero(chosen.T)).to(self.device),
            torch.from_numpy(targets.swapaxes(0, 1)[chosen.T]).to(self.device),
        )

    def scored(self, network: Network, block: MiniBatch, outputs: Tensor) -> Tensor:
        """From the outputs at the nodes."""
        return network.pooled(outputs, block.device_graph.pool).index_select(0, block.rows) / self.plan.pooling_gain

    def _batch_loss(self, outputs: Tensor, block: MiniBatch) -> Tensor:
        loss = self._loss(outputs, block.targets)
        self._latest.append(loss.detach())
        return loss

    def run(self, network: Network, block: MiniBatch) -> Tensor:
        return self.scored(network, block, network.forward(block.inputs, block.device_graph))

    @torch.no_grad()
    def assess(self, network: Network, blocks: list[MiniBatch], loss: Tensor) -> Scores:
        outputs = torch.cat([self.run(network, one) for one in blocks])
        targets = [one.targets for one in blocks]
        return self._judge(loss, outputs, torch.cat(targets))

    @torch.no_grad()
    def __call__(self, network: Network) -> Scores:
        """The training loss is the mean over the latest epoch's batches."""
        first = self._training[0]
        loss = torch.stack(self._latest).mean() if self._latest else self._loss(self.run(network, first), first.targets)
        self._latest = []
        return self.assess(network, self._judging, loss)

    def _shuffled(self) -> Iterator[tuple[float, MiniBatch]]:
        for step, position in enumerate(self._random.permutation(len(self._training))):
            yield (step + 0.5) / len(self._training), self._training[position]

    def losses(self, network: Callable[[], Network], scores: Scores) -> Iterator[tuple[float, Tensor]]:
        for passed, block in self._shuffled():
            yield passed, self._batch_loss(self.run(network(), block), block)


def parts(edges: Edges, graph_index: Ints, groups: list[Ints]) -> Iterator[tuple[Ints, Ints, Edges]]:
    """Each group of graphs, with its nodes and the edges among them."""
    owner = np.full(graph_index.max() + 1, len(groups))
    for position, group in enumerate(groups):
        owner[group] = position

    def by_group(owners: Ints) -> list[Ints]:
        return np.split(np.argsort(owners, kind="stable"), np.bincount(owners, minlength=len(groups)).cumsum())

    node_lists = by_group(owner[graph_index])
    edge_lists = by_group(owner[graph_index[edges.index[0]]])
    for group, nodes, kept in zip(groups, node_lists, edge_lists, strict=False):
        index = np.searchsorted(nodes, edges.index[:, kept])
        attr = None if edges.attr is None else edges.attr[kept]
        yield group, nodes, Edges(len(nodes), index, edges.weight[kept], attr, edges.directed)
