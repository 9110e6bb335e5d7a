"""GCN-Jaccard (Wu et al., "Adversarial Examples for Graph Data: Deep Insights into Attack and Defense").

An edge is dropped if the features of its two nodes are dissimilar. The features here are real numbers, so the cosine
similarity in raw units replaces the Jaccard similarity. It is computed again for every input.
"""

from dataclasses import replace
from typing import Any, ClassVar

import numpy as np
import torch
from torch import Tensor

from lipcore.attacks.plan import AttackPlan
from lipcore.attacks.surrogate import AttackTensors, Surrogate
from lipcore.certification.certifier import Evaluation, Uncertified
from lipcore.certification.rounding.forward import evaluate
from lipcore.defences.base import Defence
from lipcore.graph.arrays import Array, Ints
from lipcore.graph.graph import Edges, Graph
from lipcore.models.cost import Cost, CostModel
from lipcore.networks.layered import LayeredNetwork, in_float64
from lipcore.numerics.rounding import Floats
from lipcore.operators.base import Operator
from lipcore.operators.neighbourhood import Neighbourhood
from lipcore.operators.sparse import SparseOperator
from lipcore.options.training import Options
from lipcore.training.setup.plan import TrainingPlan

_EDGE_CHUNK = 512
"""Few enough that the rows gathered stay in the processor's cache."""


def cosines(x: Array, index: Ints) -> Floats:
    """The cosine similarity of each pair of nodes in `index`, [2, E]. It is 0 for a row of zeros."""
    rows = x.astype(np.float64)
    norms = np.sqrt(np.einsum("nf,nf->n", rows, rows))
    rows /= np.where(norms > 0, norms, 1)[:, None]
    parts = np.array_split(index, 1 + index.shape[1] // _EDGE_CHUNK, axis=1)
    return np.concatenate([np.einsum("ef,ef->e", rows[sources], rows[targets]) for sources, targets in parts])


def pruned_operator(options: Options, edges: Edges, x: Array, *, similarities: Floats | None = None) -> SparseOperator:
    """M for the edges that pass the threshold, and all self-loops. Pass `similarities` if they are already known."""
    similarities = cosines(x, edges.index) if similarities is None else similarities
    assert options.jaccard_threshold is not None
    kept = (similarities >= options.jaccard_threshold) | (edges.index[0] == edges.index[1])
    pruned = replace(edges, index=edges.index[:, kept], weight=edges.weight[kept], attr=None)
    return SparseOperator(pruned, options.normalisation)


class JaccardCertifier(Uncertified):
    obstacle = "it drops edges by the readings, so a change of any size can make its outputs jump"
    network: LayeredNetwork

    def evaluate(self, x: Array, device: torch.device, operator: Operator | None = None) -> Evaluation:
        x = x.astype(np.float64, copy=False)
        pruned = pruned_operator(self.model.options, self.graph.edges, x)
        return Evaluation(values=evaluate(self.network, pruned, x, units=self.model.input_units, device=device).values)


class JaccardCost(CostModel):
    def forward(self, graph: Graph | Neighbourhood, *, steps: float = 1) -> Cost:
        return super().forward(graph) + Cost(0, self._entries(graph) * self.inputs)


class Jaccard(Defence):
    certifier = JaccardCertifier
    cost_model = JaccardCost
    own_options = ("jaccard_threshold",)
    requires: ClassVar = {"lipschitz_bound": ("auto", None), "aggregation": ("sym",)}
    exports_to_pyg = False

    def default_strength(self, deviation: float) -> dict[str, Any]:
        return {"jaccard_threshold": 0.0}

    def training_operator(self, plan: TrainingPlan) -> Operator:
        return pruned_operator(plan.options, plan.graph.edges, plan.raw_inputs(np.arange(1))[0])

    def surrogate(self, plan: AttackPlan, device: torch.device, seed: int, basis: Tensor | None = None) -> Surrogate:
        """The edges are pruned again at every step, and the gradient treats the pruned graph as constant."""
        tensors = AttackTensors(plan, device)
        edges = plan.graph.edges
        x = plan.x[0].copy()
        similarities = cosines(x, edges.index)
        touched = np.isin(edges.index, plan.sources).any(axis=0)
        touched_edges = edges.index[:, touched]

        def outputs(perturbation: Tensor) -> Tensor:
            x[plan.sources] = plan.x[0, plan.sources] + in_float64(perturbation) * plan.model.input_units.scale
            similarities[touched] = cosines(x, touched_edges)
            operator = pruned_operator(plan.model.options, edges, x, similarities=similarities)
            signal = tensors.signal[0].index_add(0, tensors.sources, perturbation)
            return tensors.layered(signal, operator.product(device, torch.float32))

        return tensors.surrogate(outputs)
