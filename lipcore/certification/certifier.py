"""The layered network that a model's proofs on one graph are about, or the reason why there is none."""

import math
from dataclasses import dataclass

from lipcore.certification.equilibrium.verified_solve import contraction_on
from lipcore.certification.lipschitz.bounds import bound_on
from lipcore.graph.graph import Graph
from lipcore.models.model import Model, frozen_network
from lipcore.networks.layered import LayeredNetwork

UNCERTIFIED = {
    "smoothing": "it answers by a vote over noise. Its probabilistic_radius holds with 99.9% confidence per node",
    "jaccard": "it drops edges by the readings, so a change of any size can make its outputs jump",
    "rgcn": "its attention multiplies one hidden signal by another, so its slope has no bound",
}
"""The defences that have no certificate, and why."""


@dataclass(frozen=True, kw_only=True, eq=False)
class Subject:
    network: LayeredNetwork | None = None
    """The model's own, or an equilibrium's majorant."""
    bound: float = math.inf
    reason: str | None = None

    @property
    def warnings(self) -> list[str]:
        return [f"The model has no certificate: {self.reason}."] if self.reason else []


def no_contraction(q: float) -> str:
    return (
        f"its contraction factor q on this graph is {q:.6g}, and must be clearly under 1 to prove that the fixed point "
        'is unique. Train with a lipschitz_bound, and with aggregation "sym" if new graphs may have higher degrees'
    )


def subject_of(model: Model, graph: Graph) -> Subject:
    if reason := UNCERTIFIED.get(model.options.defence or ""):
        return Subject(reason=reason)
    network = frozen_network(model)
    operator = model.operator(graph)
    if isinstance(network, LayeredNetwork):
        return Subject(network=network, bound=bound_on(network, operator))
    contraction = contraction_on(network, operator)
    if not math.isfinite(contraction.best):
        return Subject(reason=no_contraction(contraction.q))
    return Subject(network=contraction.expansion.majorant, bound=operator.stretched(contraction.best))
