"""A model's answer at one input, whatever its defence. Predictions, metrics and the scores of attacks all come here."""

from dataclasses import dataclass

import numpy as np
import torch

from lipcore.certification.certifier import subject_of
from lipcore.certification.equilibrium.verified_solve import Solve, solve_fixed_point
from lipcore.certification.robustness.radius import radii
from lipcore.certification.rounding.forward import Outputs, evaluate, run
from lipcore.defences.jaccard import pruned_operator
from lipcore.defences.rgcn import gaussian_forward
from lipcore.defences.smoothing import Votes, vote
from lipcore.graph.arrays import Array, Ints
from lipcore.graph.graph import Graph
from lipcore.models.model import Model, frozen_network
from lipcore.networks.equilibrium import EquilibriumNetwork
from lipcore.networks.layered import LayeredNetwork
from lipcore.numerics.rounding import Floats
from lipcore.operators.base import Operator

ABSTAINED = -2
"""Stands for a class, and equals neither a label nor the mark of an unlabelled node."""


@dataclass(frozen=True, eq=False)
class Proof:
    """What a certificate at this input is computed from."""

    network: LayeredNetwork
    operator: Operator
    outputs: Outputs


@dataclass(frozen=True, eq=False)
class Served:
    values: Floats
    """[N, outputs], before `output_scale`."""
    proof: Proof | None = None
    votes: Votes | None = None
    solve: Solve | None = None

    @property
    def classes(self) -> Ints:
        leaders: Ints = self.values.argmax(axis=1)
        return leaders if self.votes is None else np.where(self.votes.abstained, ABSTAINED, leaders)

    def radius(self, nodes: Ints) -> Floats:
        proof = self.proof
        return radii(proof.network, proof.operator, proof.outputs, nodes) if proof else np.zeros(len(nodes))


@torch.no_grad()
def serve(model: Model, graph: Graph, x: Array, *, device: torch.device, operator: Operator | None = None) -> Served:
    """`x` is raw inputs, [N, columns], as the model's `Frame` cuts them.

    `operator` is the model's on this graph, or a `Neighbourhood` of it, whose members are then the rows of `x`.
    """
    network = frozen_network(model)
    options = model.options
    units = model.input_units
    edges = graph.edges
    if isinstance(network, EquilibriumNetwork) or options.defence == "jaccard":
        x = x.astype(np.float64, copy=False)
    if isinstance(network, EquilibriumNetwork):
        operator = model.operator(graph)
        majorant = subject_of(model, graph).network
        outputs, solve = solve_fixed_point(network, operator, edges, x, units=units, device=device)
        return Served(outputs.values, Proof(majorant, operator, outputs) if majorant else None, solve=solve)
    if options.defence == "jaccard":
        return Served(evaluate(network, pruned_operator(options, edges, x), x, units=units, device=device).values)
    operator = operator or model.operator(graph)
    if options.defence == "rgcn":
        signal = torch.from_numpy(units.apply(x)).to(device)
        product = operator.product(device, torch.float64)
        return Served(gaussian_forward(network.to(device, torch.float64), signal, product).mean.cpu().numpy())
    if options.smoothing_noise is not None:
        votes = vote(network, operator, units.apply(x), noise=options.smoothing_noise, device=device)
        return Served(votes.shares, votes=votes)
    outputs = evaluate(network, operator, x, units=units, device=device)
    return Served(outputs.values, Proof(network, operator, outputs))


def serve_values(
    model: Model, graph: Graph, x: Array, *, device: torch.device, operator: Operator | None = None
) -> Floats:
    """The values alone, for a batch [B, N, columns]."""
    if isinstance(network := frozen_network(model), EquilibriumNetwork) or model.options.defence is not None:
        return np.stack([serve(model, graph, one, device=device, operator=operator).values for one in x])
    return run(network, operator or model.operator(graph), model.input_units.apply(x), device=device)
