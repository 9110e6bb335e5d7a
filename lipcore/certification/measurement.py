"""What a certificate needs to know of one graph. Training records it, so that the graph is not needed again."""

import math
from dataclasses import dataclass

import numpy as np
import torch

from lipcore.certification.certifier import UNCERTIFIED
from lipcore.certification.equilibrium.verified_solve import row_sum, solve_fixed_point
from lipcore.certification.lipschitz.attained import attained_slope
from lipcore.graph.arrays import Array
from lipcore.models.examples import batches
from lipcore.models.matching import MatchedInput
from lipcore.models.model import Units, frozen_network
from lipcore.networks.equilibrium import EquilibriumNetwork
from lipcore.numerics.rounding import FLOAT32_MAX


@dataclass(frozen=True, kw_only=True)
class Measurement:
    operator_norm: float | None = None
    attained: float | None = None
    """This and `operator_norm` are None for a defence that has no certificate."""
    largest_graph: int | None = None
    """For `sum` pooling, in nodes."""
    row_sum: float | None = None
    """This and the rest are for an equilibrium."""
    residual: float | None = None
    solver_error: float | None = None
    converged: bool | None = None


def measure(matched: MatchedInput, device: torch.device) -> Measurement:
    """At the latest input."""
    model = matched.model
    graph = matched.graph
    if model.options.defence in UNCERTIFIED:
        return Measurement()
    if graph.snapshots < model.layout.window:
        matched.check_window(graph.snapshots - 1)
    network = frozen_network(model)
    operator = model.operator(graph)
    units = model.input_units
    x = units.fill(matched.inputs(np.array([graph.snapshots - 1]))[0])
    solve = None
    if isinstance(network, EquilibriumNetwork):
        _, solve = solve_fixed_point(network, operator, graph.edges, x, units=units, device=device)
    x = _typical(x, units)
    steady = solve is None or math.isfinite(solve.error or math.inf)
    return Measurement(
        operator_norm=operator.norm,
        attained=attained_slope(network, operator, graph.edges, x, device=device) if steady else None,
        largest_graph=int(np.bincount(graph.graph_of_node).max()) if model.options.pooling == "sum" else None,
        row_sum=row_sum(operator) if solve else None,
        residual=solve.residual if solve else None,
        solver_error=solve.error if solve else None,
        converged=solve.converged if solve else None,
    )


def _typical(x: Array, units: Units) -> Array:
    """Near the scaled input, in float32. The search may start anywhere."""
    scaled = np.empty(x.shape, np.float32)
    for rows in batches(np.arange(len(x)), x.shape[1]):
        scaled[rows] = units.at(rows).apply(x[rows]).clip(-FLOAT32_MAX, FLOAT32_MAX)
    return scaled
