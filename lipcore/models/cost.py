"""Estimates of the memory and the arithmetic that a model takes, made from its shape before anything is allocated.

They follow the largest arrays and the longest loops. Memory is meant as an upper estimate, and `benchmarks/memory.py`
holds measured peaks against it. An operation is one multiplication of a sparse product.
"""

from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise

from lipcore.graph.graph import Graph
from lipcore.models.model import Model
from lipcore.operators.neighbourhood import Neighbourhood
from lipcore.operators.powers import POWER_ENTRIES, rows_at_once
from lipcore.operators.row_products import TABLE_ENTRIES
from lipcore.options.training import Options
from lipcore.registry import architecture_of

KEPT_LEADERS = 16
"""A classifier keeps what it derives for each predicted class, for this many of its classes."""

DENSE_PRICE = 1 / 16
"""The price of a multiplication in a product of dense matrices."""

CALL_PRICE = 2e4
"""The price of a call into numpy or PyTorch, however small its arrays."""

_BATCH_ENTRIES = 2**19
_TABLE_BLOCK_ENTRIES = 2e6
"""The sizes by which `examples.batches` and `overlaps` divide their work."""

_RIDGE_BYTES = 1e9
_WHOLE_RIDGE_SIDE = 3000
"""The ridge baselines are fitted on a sample, and the one over all nodes only up to this many readings or outputs."""


@dataclass(frozen=True)
class Cost:
    memory: float = 0
    """In bytes."""
    operations: float = 0

    def __add__(self, other: "Cost") -> "Cost":
        return Cost(self.memory + other.memory, self.operations + other.operations)

    def repeated(self, times: float) -> "Cost":
        """One after another, in the same memory."""
        return Cost(self.memory, self.operations * times)


@dataclass(frozen=True, kw_only=True)
class CostModel:
    """The estimates for a stack of layers. An architecture or a defence that differs has a subclass."""

    options: Options
    hidden: tuple[int, ...]
    inputs: int
    outputs: int
    own_nodes: int = 0
    """How many nodes have offsets, biases and gains of their own."""
    path: bool = False

    @staticmethod
    def of(model: Model) -> "CostModel":
        return architecture_of(model.options).cost_model(
            options=model.options,
            hidden=model.options.hidden or (),
            inputs=model.network.inputs,
            outputs=len(model.output_units.scale),
            own_nodes=model.nodes or 0,
            path=model.network.has_linear_path,
        )

    @property
    def passes(self) -> float:
        """How many forward passes one answer takes."""
        return 1

    @cached_property
    def _matrices(self) -> list[tuple[int, int]]:
        """The columns and rows of each weight matrix."""
        sides = pairwise([self.inputs, *self.hidden, self.outputs])
        return [(a, b * self.options.rows_per_unit) for a, b in sides for _ in self.options.layer_hops]

    @property
    def _path_sides(self) -> tuple[int, int]:
        return self.path * self.own_nodes * self.inputs, self.own_nodes * self.outputs

    @cached_property
    def _shared(self) -> int:
        return sum(a * b for a, b in self._matrices)

    @property
    def stored_bytes(self) -> int:
        own = self.own_nodes * (2 * self.inputs + sum(self.hidden) + 4 * self.outputs)
        return 4 * (self._shared + own + self._path_sides[0] * self._path_sides[1])

    @property
    def _widest(self) -> int:
        return max(*self.hidden, self.outputs, 1) * self.options.rows_per_unit

    @property
    def _pass_bytes(self) -> int:
        """For each node, in a forward pass."""
        return 8 * (3 * self.inputs + self._widest * (len(self.options.layer_hops) + 2))

    @property
    def _box_bytes(self) -> int:
        """For each node, while a box is carried through the layers."""
        return 16 * (4 * self.inputs + sum(self.hidden) + 3 * self._widest)

    @property
    def _depth(self) -> int:
        """In hops, from input to output."""
        return (len(self.hidden) + 1) * self.options.layer_hops[-1]

    @cached_property
    def _lengths(self) -> int:
        """How many different numbers of hops a path can take."""
        totals = 1
        for _ in range(len(self.hidden) + 1):
            earlier = totals
            totals = 0
            for hop in self.options.layer_hops:
                totals |= earlier << hop
        return totals.bit_count()

    @property
    def _square_sides(self) -> tuple[int, ...]:
        """Of the square matrices whose norms a bound needs, beside the weights."""
        return (self.outputs,)

    def bounds(self) -> Cost:
        """The norms of the weights, and the envelope, which has a row and a column for each output."""
        squares = [(self.inputs, self.outputs), *self._matrices, self._path_sides]
        squares += [(size, size) for size in self._square_sides]
        work = sum(3 * a * b * min(a, b) + 6 * min(a, b) ** 3 for a, b in squares) + 3 * self._shared * self.outputs
        memory = 6 * self.stored_bytes + max(64 * a * b + 16 * min(a, b) ** 2 for a, b in squares)
        return Cost(memory, DENSE_PRICE * work + 20 * CALL_PRICE * len(squares))

    def _entries(self, graph: Graph | Neighbourhood) -> int:
        if isinstance(graph, Neighbourhood):
            return graph.entries
        return (2 - graph.edges.directed) * len(graph.edges) + graph.nodes

    def operator(self, graph: Graph) -> Cost:
        entries = 2 * len(graph.edges) + graph.nodes
        return Cost(48 * entries, 50 * entries)

    def _dense_pass(self, graph: Graph | Neighbourhood) -> Cost:
        """The part of a forward pass that does not depend on the edges."""
        widths = self.inputs + sum(self.hidden) + self.outputs
        work = DENSE_PRICE * graph.nodes * self._shared + graph.nodes * widths * len(self.options.layer_hops)
        return Cost(graph.nodes * self._pass_bytes, work)

    def forward(self, graph: Graph | Neighbourhood, *, steps: float = 1) -> Cost:
        """One pass over one snapshot, in float64. `steps` is for an architecture that iterates."""
        narrow = sum(map(min, pairwise([self.inputs, *self.hidden, self.outputs])))
        sparse = self.options.layer_hops[-1] * self._entries(graph) * narrow
        calls = CALL_PRICE * (self._depth + 2 * len(self._matrices))
        return self._dense_pass(graph) + Cost(0, sparse + calls + self._path_sides[0] * self._path_sides[1])

    def _box_operations(self, graph: Graph | Neighbourhood) -> float:
        """Of interval bound propagation."""
        return 4 * self.forward(graph).operations

    def table(self, graph: Graph | Neighbourhood) -> Cost:
        """Of the rows' inner products."""
        entries = graph.nodes * self._lengths + min(graph.nodes * self._lengths**2, TABLE_ENTRIES)
        return Cost(24 * entries, self._depth * self._entries(graph))

    def slopes(self, graph: Graph | Neighbourhood, *, rows: int, leaders: int) -> Cost:
        """How fast each of `rows` can move, for each class that may lead. For numbers, `leaders` is 1."""
        lengths = self._lengths
        outputs = self.outputs
        gains = lengths * max(self.inputs, *self.hidden, 1) * outputs
        expansion = (
            DENSE_PRICE * lengths * self._shared * outputs + CALL_PRICE * (len(self._matrices) * lengths + outputs) / 4
        )
        each = 2 * expansion + 10 * gains + lengths**2 * self.inputs * outputs
        kept = 2 * min(leaders, 17) * lengths * self.inputs * outputs
        memory = 8 * (8 * gains + kept + 3 * outputs * lengths**2 + 6 * rows * outputs)
        return Cost(memory, leaders * each + rows * outputs * (20 + lengths**2 / 2)) + self.table(graph)

    def intervals(self, graph: Graph | Neighbourhood, *, leaders: int) -> Cost:
        """The boxes and the envelope of one snapshot, without the terms of single nodes."""
        by_hop = graph.nodes * self._lengths * 2 * self.outputs
        envelope = by_hop * (4 + DENSE_PRICE * 2 * self.inputs) + self._depth * 2 * self.outputs * self._entries(graph)
        each = envelope + CALL_PRICE * (self._depth + 20) + self._box_operations(graph)
        return Cost(24 * by_hop + graph.nodes * self._box_bytes, leaders * each)

    def terms(self, graph: Graph | Neighbourhood, *, rows: int) -> float:
        """The operations to find what each single node does to each of `rows`."""
        return rows * (self._depth * self._entries(graph) + (self._lengths + 4) * graph.nodes * 2 * self.outputs)

    def proof_bytes(self, *, boxes: bool) -> float:
        """A model's first use: its bounds, and the copies of its weights that proofs are computed on."""
        return self.bounds().memory + self.stored_bytes * (2 * boxes + 4 * bool(self.options.trusted_features))

    def table_block_bytes(self, graph: Graph) -> float:
        """What forming `table` holds beside the result."""
        nodes = graph.nodes
        sparse = min(max(_TABLE_BLOCK_ENTRIES, 4 * nodes), nodes**2 * (self._depth + 1))
        dense = nodes * min(nodes, 32) * min(self._lengths + 1, 4)
        return 24 * (sparse + self._entries(graph)) + 8 * dense

    def _batch_length(self, graph: Graph | Neighbourhood) -> int:
        return max(_BATCH_ENTRIES // (graph.nodes * max(self.inputs, *self.hidden, self.outputs)), 1)

    def batch_bytes(self, graph: Graph | Neighbourhood, *, snapshots: int, boxes: bool) -> float:
        """For the further snapshots that are computed together with the first."""
        together = min(snapshots, self._batch_length(graph))
        return (together - 1) * graph.nodes * (self._pass_bytes + boxes * self._box_bytes)

    def term_bytes(self, graph: Graph | Neighbourhood, *, rows: int) -> float:
        """For `terms`: the faults, the rows of M's powers that are held at once, and the copies of their terms."""
        nodes = graph.nodes
        width = 2 * self.outputs
        at_once = min(rows, rows_at_once(nodes, self._lengths, width=width))
        kept = (self._lengths + 3) * nodes**2 if self._lengths * nodes**2 <= POWER_ENTRIES else 0
        return 8 * (kept + nodes * (6 * self.inputs + at_once * (2 * self._lengths + 3 + 6 * width)))

    def tighten_bytes(self, graph: Graph | Neighbourhood, *, rows: int) -> float:
        """The activations' strips, and then a second box or the backward passes of a few outputs at a time."""
        nodes = graph.nodes
        signal = nodes * max(self.inputs, self._widest)
        at_once = min(rows * self.outputs, self._batch_length(graph))
        forming = 8 * 12 * nodes * max(self.hidden, default=0)
        backward = 8 * at_once * signal * (len(self.options.layer_hops) + 3)
        return 32 * nodes * sum(self.hidden) + max(forming, nodes * self._box_bytes, backward)

    def forecast_bytes(self, graph: Graph, *, inputs: int = 1) -> float:
        """For a forecast's fills, consensus and band, on that many inputs. Each missing reading may need a solve."""
        if self.options.task != "forecast":
            return 0
        entries = graph.nodes * self.inputs
        missing = 0 if graph.missing is None else min(int(graph.missing.sum()) * inputs, entries * inputs)
        fills = 1500 * missing + 6000 * min(missing, entries) * bool(self.own_nodes)
        peers = 16 * self.options.faults
        return fills + graph.nodes * (1500 * graph.features + peers * (500 + 400 * self.outputs))

    def training_bytes(self, graph: Graph, *, examples: int) -> float:
        """Beside the gradients: the optimiser's state, and the ridge baselines before or the scoring after."""
        cases = examples * graph.nodes
        ridge = min(cases * (40 * self.inputs + 32 * self.outputs), _RIDGE_BYTES)
        if self.own_nodes and (side := graph.nodes * max(self.inputs, self.outputs)) <= _WHOLE_RIDGE_SIDE:
            ridge += 80 * side**2
        scoring = cases * self.outputs * (24 if str(self.options.task).endswith("classification") else 64)
        parts = 0.0
        if self.options.task == "forecast":
            # The donors' covariances, the groups' regressions, and the samples that the band is fitted on.
            parts = self.forecast_bytes(graph, inputs=self._batch_length(graph))
            parts += self.own_nodes * (10_000 * graph.features + 60_000 * self.options.faults)
            scoring += min(cases, max(2**17, 128 * graph.nodes)) * (1000 + 100 * self.outputs)
        return 4 * self.stored_bytes + parts + max(ridge, scoring)

    def gradient_bytes(self, graph: Graph, *, share: float = 1, steps: int = 1) -> float:
        """What a backward pass keeps, in float32, for `share` times the graph. One that iterates keeps `steps`."""
        hops = len(self.options.layer_hops)
        rows = self.options.rows_per_unit
        each = graph.nodes * (self.inputs * hops + rows * (sum(self.hidden) + self.outputs) * (hops + 2))
        return 4 * each * share + 6 * self.stored_bytes
