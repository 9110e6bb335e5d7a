"""The two Lipschitz bounds of a layered network: ℓ2 norm of all inputs to ℓ2 norm of all outputs.

With m layers, s the activation's slope and μ ≥ ‖M‖:

    envelope   s^(m−1) ‖∏_i Σ_k μ^k |W_ik|‖        for activations that act entry by entry
    product    s^(m−1) ∏_i Σ_k μ^k ‖W_ik‖          for every activation

Trusted columns are left out, gains cannot raise either, and a linear path D adds ‖D‖ to both.
They hold for the stored weights in exact arithmetic. docs/theory/certificates.md has the proofs.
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
class Bounds:
    """A bound that overflows is infinite."""

    envelope: float | None
    product: float
    witness: Floats | None
    """One entry per output: v > 0 with GᵀG v ≤ (envelope − path)² v, where G is the envelope's matrix."""
    path: float | None
    """The linear path's share of both."""

    @property
    def best(self) -> float:
        return self.product if self.envelope is None else min(self.envelope, self.product)


def weight_norms(layer: Layer) -> dict[int, float]:
    """A proven bound on ‖W_k‖, by hop."""
    return memoize(layer, "norms", lambda: {hop: spectral_norm(weight) for hop, weight in layer.arrays.items()})


def path_norm(network: LayeredNetwork) -> float | None:
    """A proven bound on the norm of the linear path's untrusted rows."""
    if (path := network.exposed.path_array) is None:
        return None
    return memoize(network, "path norm", lambda: spectral_norm(path.reshape(len(path) * network.inputs, -1)))


def witness_of(network: LayeredNetwork, bounds: Bounds) -> dict[str, Any]:
    """What lipclient/checker.py needs to prove these bounds."""
    norms = [{str(hop): norm for hop, norm in weight_norms(layer).items()} for layer in network.exposed.layers]
    return {"envelope_vector": None if bounds.witness is None else bounds.witness.tolist(), "weight_norms": norms}


def finite_or_none(bound: float | None) -> float | None:
    return bound if bound is not None and math.isfinite(bound) else None


def activation_gain(network: LayeredNetwork) -> float:
    """s^(m−1), rounded up."""
    return power_up(network.activation.slope, len(network.layers) - 1)


@np.errstate(over="ignore", invalid="ignore")
def network_bounds(
    network: LayeredNetwork, *, operator_norm: float, symmetric: bool = False, signed: bool = False
) -> Bounds:
    """Both bounds, for every M with ‖M‖ ≤ `operator_norm`, M = Mᵀ if `symmetric`, and M ≥ 0 unless `signed`."""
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
    return Bounds(envelope=envelope, product=math.inf if math.isnan(product) else product, witness=witness, path=path)


def bound_on(network: LayeredNetwork, operator: Operator) -> float:
    """The smaller bound, on one graph."""
    whole = operator.whole

    def prove() -> float:
        bounds = network_bounds(network, operator_norm=whole.norm, symmetric=whole.symmetric, signed=whole.signed)
        return whole.stretched(bounds.best)

    return memoize(whole, "bound", prove, partner=network)


def envelope_matrix(network: LayeredNetwork, operator_norm: float) -> Floats:
    """G = s^(m−1) ∏_i Σ_k μ^k |W_ik|ᵀ, features × outputs, rounded up entry by entry."""
    matrix = activation_gain(network) * np.eye(network.outputs)
    for layer in reversed(network.exposed.layers):
        terms = [power_up(operator_norm, hop) * np.abs(weight.T) for hop, weight in layer.arrays.items()]
        matrix = round_up(round_up(np.sum(terms, axis=0), len(terms)) @ matrix, layer.outputs)
    return matrix


def _layer_bound(layer: Layer, operator_norm: float, symmetric: bool) -> float:
    norms = weight_norms(layer)
    total = round_up(sum(power_up(operator_norm, hop) * norm for hop, norm in norms.items()), len(norms))
    if not symmetric or set(norms) != {0, 1}:
        return total
    # M's eigenvalues lie in [−μ, μ], and ‖W_0 + λ W_1‖ is convex in λ, so it peaks at an end.
    own = layer.arrays[0]
    neighbours = operator_norm * layer.arrays[1]
    peak = max(spectral_norm(own + neighbours), spectral_norm(own - neighbours))
    entry_errors = 4 * UNIT_ROUNDOFF * math.sqrt(min(own.shape)) * total
    return min(total, round_up(peak + entry_errors, 1))
