"""A model's answer at one input, whatever its defence. Predictions, metrics and the scores of attacks all come here."""

from dataclasses import dataclass

import numpy as np
import torch

from lipcore.baselines.jaccard import pruned_operator
from lipcore.baselines.rgcn import gaussian_forward
from lipcore.baselines.smoothing import Votes, vote
from lipcore.certify.forward import Outputs, evaluate, run
from lipcore.certify.radius import radii
from lipcore.graph.arrays import Array, Ints
from lipcore.graph.graph import Edges
from lipcore.graph.operator import Operator
from lipcore.models.layered import Network
from lipcore.models.model import Model, frozen_network
from lipcore.rounding import Floats

ABSTAINED = -2
"""Stands for a class, and equals neither a label nor the mark of an unlabelled node."""


@dataclass(frozen=True, eq=False)
class Proof:
    """What a certificate at this input is computed from."""

    network: Network
    operator: Operator
    outputs: Outputs


@dataclass(frozen=True, eq=False)
class Served:
    values: Floats
    """[N, outputs], before `output_scale`."""
    proof: Proof | None = None
    votes: Votes | None = None

    @property
    def classes(self) -> Ints:
        leaders: Ints = self.values.argmax(axis=1)
        return leaders if self.votes is None else np.where(self.votes.abstained, ABSTAINED, leaders)

    def radius(self, nodes: Ints) -> Floats:
        proof = self.proof
        return radii(proof.network, proof.operator, proof.outputs, nodes) if proof else np.zeros(len(nodes))


@torch.no_grad()
def serve(model: Model, edges: Edges, x: Array, *, device: torch.device) -> Served:
    """`x` is raw inputs, [N, columns], as the model's `Frame` cuts them."""
    network, options, units = frozen_network(model), model.options, model.input_units
    if options.defence == "jaccard":
        return Served(evaluate(network, pruned_operator(options, edges, x), x, units=units, device=device).values)
    operator = model.operator(edges)
    if options.defence == "rgcn":
        signal, product = torch.from_numpy(units.apply(x)).to(device), operator.product(device, torch.float64)
        return Served(gaussian_forward(network.to(device, torch.float64), signal, product).mean.cpu().numpy())
    if options.smoothing_noise is not None:
        votes = vote(network, operator, units.apply(x), noise=options.smoothing_noise, device=device)
        return Served(votes.shares, votes=votes)
    outputs = evaluate(network, operator, x, units=units, device=device)
    return Served(outputs.values, Proof(network, operator, outputs))


def serve_values(model: Model, edges: Edges, x: Array, *, device: torch.device) -> Floats:
    """The values alone, for a batch [B, N, columns]."""
    if model.options.defence is not None:
        return np.stack([serve(model, edges, one, device=device).values for one in x])
    return run(frozen_network(model), model.operator(edges), model.input_units.apply(x), device=device)
