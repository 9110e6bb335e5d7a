"""Two upper bounds on the global Lipschitz constant L of a layered network, where ‖f(X + Δ) − f(X)‖ ≤ L ‖Δ‖.

Both norms are ℓ2 over all nodes and columns, in network units. With m layers, the activation's Lipschitz constant s,
and μ ≥ ‖M‖:

    product     s^(m−1) ∏_i Σ_k μ^k ‖W_ik‖        for every activation and every M
    envelope    s^(m−1) ‖∏_i Σ_k μ^k |W_ik|‖      for entrywise activations and M ≥ 0

The product of spectral norms is sound because Lipschitz constants multiply under composition, and a layer's is at most
Σ_k ‖M‖^k ‖W_k‖. The envelope is the linear network with the weights |W| and no activations. By induction on the layers,
the change of each output is at most s^(m−1) times that network's output at |Δ|, so its norm is a bound too. It is tight
for ReLU with non-negative weights (Juvină et al., "Training Graph Neural Networks Subject to a Tight Lipschitz
Constraint").

A hidden layer with no activation contributes no factor s. The pooling is linear and has no negative entry, so the
bounds are the same whether a dense layer runs before it or after it.

Trusted columns are left out. The input and output gains are at most 1 in size, so they raise neither bound. A linear
path D adds ‖D‖ to both. The bounds hold for the stored weights in exact arithmetic. docs/theory/certificates.md has the
full proofs.
"""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np

from lipcore.cache import memoize
from lipcore.networks.layered import Layer, LayeredNetwork
from lipcore.numerics.norms import nonnegative_norm, spectral_norm
from lipcore.numerics.rounding import UNIT_ROUNDOFF, Floats, power_up, round_up
from lipcore.operators.base import Operator


@dataclass(frozen=True, kw_only=True, eq=False)
class LipschitzBounds:
    """The two upper bounds. One that overflows is infinite, and `envelope` is None where it does not apply."""

    envelope: float | None
    product: float
    witness: Floats | None
    """The proof of the envelope bound, [outputs]: v > 0 with GᵀG v ≤ (envelope − path)² v. G is `envelope_matrix`."""
    path: float | None
    """The norm of the linear path, which both bounds include."""

    @property
    def best(self) -> float:
        return self.product if self.envelope is None else min(self.envelope, self.product)


def weight_norms(layer: Layer) -> dict[int, float]:
    """A proven bound on the spectral norm ‖W_k‖ for each hop k."""
    return memoize(layer, "norms", lambda: {hop: spectral_norm(weight) for hop, weight in layer.arrays.items()})


def path_norm(network: LayeredNetwork) -> float | None:
    """A proven bound on the spectral norm of the linear path, without its trusted inputs."""
    if (path := network.exposed.path_array) is None:
        return None
    return memoize(network, "path norm", lambda: spectral_norm(path.reshape(len(path) * network.inputs, -1)))


def witness_of(network: LayeredNetwork, bounds: LipschitzBounds) -> dict[str, Any]:
    """The values that the offline checker, lipclient/checker.py, needs to verify these bounds."""
    norms = [{str(hop): norm for hop, norm in weight_norms(layer).items()} for layer in network.exposed.layers]
    return {"envelope_vector": None if bounds.witness is None else bounds.witness.tolist(), "weight_norms": norms}


def finite_or_none(bound: float | None) -> float | None:
    return bound if bound is not None and math.isfinite(bound) else None


def activation_gain(network: LayeredNetwork) -> float:
    """s^(m−1), the Lipschitz constants of all activations multiplied together and rounded up."""
    return power_up(network.activation.slope, len(network.layers) - 1 - len(network.linear_layers))


@np.errstate(over="ignore", invalid="ignore")
def network_bounds(
    network: LayeredNetwork, *, operator_norm: float, symmetric: bool = False, signed: bool = False
) -> LipschitzBounds:
    """Both bounds, for every M with ‖M‖ ≤ `operator_norm`.

    `symmetric` promises that M = Mᵀ, which tightens the product. `signed` allows negative entries in M, which rules out
    the envelope.
    """
    product = activation_gain(network)
    for layer in network.exposed.layers:
        product = round_up(product * _layer_bound(layer, operator_norm, symmetric), 1)
    envelope = None
    witness = None
    if network.activation.entrywise and not signed:
        envelope, witness = nonnegative_norm(envelope_matrix(network, operator_norm))
        witness = witness if math.isfinite(envelope) else None
    if (path := path_norm(network)) is not None:
        envelope = None if envelope is None else round_up(envelope + path, 1)
        product = round_up(product + path, 1)
    return LipschitzBounds(
        envelope=envelope, product=math.inf if math.isnan(product) else product, witness=witness, path=path
    )


def lipschitz_bound_on(network: LayeredNetwork, operator: Operator) -> float:
    """The smaller of the two bounds on one graph, with the norm of its readout."""
    whole_graph = operator.whole

    def prove() -> float:
        bounds = network_bounds(
            network, operator_norm=whole_graph.norm, symmetric=whole_graph.symmetric, signed=whole_graph.signed
        )
        return whole_graph.pooled_bound(bounds.best)

    return memoize(whole_graph, "bound", prove, partner=network)


def envelope_matrix(network: LayeredNetwork, operator_norm: float) -> Floats:
    """G = s^(m−1) ∏_i Σ_k μ^k |W_ik|ᵀ, [columns, outputs], rounded up entry by entry. The envelope bound is ‖G‖."""
    matrix = activation_gain(network) * np.eye(network.outputs)
    for layer in reversed(network.exposed.layers):
        terms = [power_up(operator_norm, hop) * np.abs(weight.T) for hop, weight in layer.arrays.items()]
        matrix = round_up(round_up(np.sum(terms, axis=0), len(terms)) @ matrix, layer.outputs)
    return matrix


def _layer_bound(layer: Layer, operator_norm: float, symmetric: bool) -> float:
    """The Lipschitz bound of one layer: Σ_k μ^k ‖W_k‖, or max ‖W_0 ± μ W_1‖ for hops 0 and 1 of a symmetric M."""
    norms = weight_norms(layer)
    total = round_up(sum(power_up(operator_norm, hop) * norm for hop, norm in norms.items()), len(norms))
    if not symmetric or set(norms) != {0, 1}:
        return total
    # M's eigenvalues lie in [−μ, μ], and ‖W_0 + λ W_1‖ is convex in λ, so its maximum is at λ = ±μ.
    self_weight = layer.arrays[0]
    neighbour_weight = operator_norm * layer.arrays[1]
    peak = max(spectral_norm(self_weight + neighbour_weight), spectral_norm(self_weight - neighbour_weight))
    entry_errors = 4 * UNIT_ROUNDOFF * math.sqrt(min(self_weight.shape)) * total
    return min(total, round_up(peak + entry_errors, 1))
