"""Per-node Lipschitz bounds ("slopes"): how far one node's output can move per unit of ℓ2 change in all inputs.

They are usually far smaller than the global bound, because a node reads only its own rows of the powers of M. Fix one
output, or one margin between two classes. Expanding the network by hops, with absolute weights, gives gain vectors g_k
≥ 0 [columns] such that at node v

    |change of the output| ≤ Σ_k Σ_u M^k[v, u] ⟨g_k, |Δ_u|⟩ ≤ L ‖Δ‖
    L² = Σ_kl ⟨M^k[v, :], M^l[v, :]⟩ ⟨g_k, g_l⟩

The second inequality is Cauchy–Schwarz. L² is the inner product of two Gram matrices: that of the rows of M^k, which
depends only on the graph (`RowProducts`), and that of the gains, which depends only on the weights.

The same holds with scalar gains, made of the weights' spectral norms, and ‖Δ_u‖ in place of |Δ_u|. That form needs no
entrywise activation, and the smaller L is used. An output gain multiplies L, and a linear path adds the norm of its
column for that output. Everything is in network units.
"""

from collections.abc import Callable, Mapping
from dataclasses import dataclass

import numpy as np

from lipcore.cache import memoize
from lipcore.certification.lipschitz.bounds import activation_gain, weight_norms
from lipcore.graph.arrays import Ints
from lipcore.models.cost import KEPT_LEADERS
from lipcore.networks.layered import Layer, LayeredNetwork, in_float64
from lipcore.numerics.rounding import Floats, gamma, round_up
from lipcore.operators.base import Operator
from lipcore.operators.row_products import RowProducts

_Polynomial = Mapping[int, Floats]
"""A polynomial in M whose coefficients are matrices, by hop."""


@np.errstate(over="ignore", invalid="ignore")
def node_slopes(
    network: LayeredNetwork,
    operator: Operator,
    nodes: Ints,
    *,
    predicted: int | None = None,
    table: RowProducts | None = None,
) -> Floats:
    """The Lipschitz bound L for each of `nodes` and each output j, rounded up: [n, outputs].

    With a `predicted` class c, column j bounds the margin score_c − score_j, and otherwise output j itself. `table`
    replaces the operator's Gram matrices when only some nodes can be perturbed.
    """
    table = table or operator.row_products(network.total_hops)
    squares = [
        table.quadratic(nodes, round_up(np.einsum("kfc,lfc->ckl", gains, gains), gains.shape[1]))
        for gains in hop_gains(network, operator, predicted=predicted)
    ]
    smallest = np.fmin.reduce(squares)
    slopes = np.sqrt(smallest)
    if network.output_gain is not None:
        slopes *= np.abs(in_float64(network.output_gain)[nodes])
    if (path_term := path_gains(network, nodes, norm="l2", predicted=predicted)) is not None:
        slopes += round_up(np.linalg.norm(path_term, axis=-1), operator.nodes + 2)
    return round_up(np.where(np.isnan(slopes), np.inf, slopes), 3)


def path_gains(network: LayeredNetwork, nodes: Ints, *, norm: str, predicted: int | None = None) -> Floats | None:
    """The gains [n, outputs, N] of the linear path, which moves output j at v by at most Σ_u gains[v, j, u] ‖Δ_u‖.

    `norm` is the norm of Δ_u, "l2" or "linf". By Hölder's inequality, a gain is the dual norm of the path's weights.
    """
    if (path := network.exposed.path_array) is None:
        return None
    columns = path[:, :, nodes] if predicted is None else path[:, :, nodes, predicted, None] - path[:, :, nodes]
    sizes: Floats = np.linalg.norm(columns, 2 if norm == "l2" else 1, axis=1)
    return round_up(sizes.transpose(1, 2, 0), network.inputs + 4)


@dataclass(frozen=True, eq=False)
class _Gains:
    """The gains g_k, with hops as in `network.total_hops`."""

    scalars: Floats
    """[hops, 1, outputs]"""
    positive: Floats | None = None
    """[hops, columns, outputs]. Each entry of the Jacobian lies between −Σ_k M^k negative_k and Σ_k M^k positive_k.
    Both are None unless the activation is entrywise and M ≥ 0."""
    negative: Floats | None = None

    @property
    def as_block_matrix(self) -> Floats | None:
        if self.positive is None or self.negative is None:
            return None
        rows = [
            np.concatenate(pair, axis=2) for pair in ((self.positive, self.negative), (self.negative, self.positive))
        ]
        return np.concatenate(rows, axis=1)


def hop_gains(network: LayeredNetwork, operator: Operator, *, predicted: int | None = None) -> list[Floats]:
    """The scalar gains [hops, 1, outputs], and then the vector gains [hops, columns, outputs] if they apply."""
    gains = _gains(network, operator, predicted)
    if gains.positive is None or gains.negative is None:
        return [gains.scalars]
    return [gains.scalars, np.maximum(gains.positive, gains.negative)]


def signed_gains(network: LayeredNetwork, operator: Operator) -> Floats | None:
    """The gains from each direction of an input to each direction of an output, or None if only scalars apply.

    The shape is [hops, 2 · columns, 2 · outputs], with the falls before the rises on both axes.
    """
    return _gains(network, operator, None).as_block_matrix


def _gains(network: LayeredNetwork, operator: Operator, predicted: int | None) -> _Gains:
    def compute() -> _Gains:
        return _compute_gains(network.exposed, operator.signed, predicted)

    if predicted is not None and predicted >= KEPT_LEADERS:
        return compute()
    return memoize(network, ("gains", operator.signed, predicted), compute)


@np.errstate(over="ignore", invalid="ignore")
def _compute_gains(network: LayeredNetwork, signed: bool, predicted: int | None) -> _Gains:
    last = {
        hop: (weight if predicted is None else weight[predicted] - weight).T
        for hop, weight in network.layers[-1].arrays.items()
    }
    width = network.layers[-1].inputs
    column_norms = {
        hop: round_up(np.sqrt((columns * columns).sum(axis=0, keepdims=True)), width + 4)
        for hop, columns in last.items()
    }
    forms = [_expand(network, column_norms, _spectral_norms, rounds_up=True)]
    if network.activation.entrywise and not signed:
        sizes = {hop: round_up(np.abs(columns), 1) for hop, columns in last.items()}
        absolute_sum = _expand(network, sizes, _absolute_weights, rounds_up=True)
        sides = [absolute_sum, absolute_sum]
        if network.activation.monotone:
            # Slopes in [0, s] preserve the sign of each path. The paths of one sign sum to (Σ|path| ± Σ path) / 2.
            signed_sum = _expand(network, last, _signed_weights, rounds_up=False)
            roundings = sum(layer.outputs + len(layer.weights) for layer in network.layers) + 2
            halves = (np.maximum(absolute_sum + sign * signed_sum, 0) / 2 for sign in (1, -1))
            sides = [np.fmin(absolute_sum, round_up(half + gamma(roundings) * absolute_sum, 3)) for half in halves]
        forms += sides
    return _Gains(*(round_up(activation_gain(network) * form, 1) for form in forms))


@np.errstate(over="ignore", invalid="ignore")
def source_gains(network: LayeredNetwork, operator: Operator, *, norm: str, predicted: int | None = None) -> Floats:
    """Gains [hops, outputs] with which the layers move output j at v by at most Σ_ku |M|^k[v, u] gains[k, j] ‖Δ_u‖.

    `norm` is the norm of Δ_u, "l2" or "linf". Each hop is bounded separately, so each takes the smaller of its scalar
    gain and the dual norm of its vector gain.
    """
    scalars, *vectors = hop_gains(network, operator, predicted=predicted)
    if norm == "l2":
        forms = [scalars[:, 0], *(np.sqrt(round_up(form * form, 1).sum(axis=1)) for form in vectors)]
    else:
        forms = [
            scalars[:, 0] * np.sqrt(network.inputs - len(network.trusted)),
            *(form.sum(axis=1) for form in vectors),
        ]
    smallest = np.fmin.reduce(forms)
    return round_up(np.where(np.isnan(smallest), np.inf, smallest), network.inputs + 2)


def _spectral_norms(layer: Layer) -> _Polynomial:
    return {hop: np.array([[norm]]) for hop, norm in weight_norms(layer).items()}


def _absolute_weights(layer: Layer) -> _Polynomial:
    return {hop: np.abs(weight.T) for hop, weight in layer.arrays.items()}


def _signed_weights(layer: Layer) -> _Polynomial:
    return {hop: weight.T for hop, weight in layer.arrays.items()}


def _expand(
    network: LayeredNetwork, polynomial: _Polynomial, factor: Callable[[Layer], _Polynomial], *, rounds_up: bool
) -> Floats:
    """Multiply the last layer's `polynomial` by the `factor` of each earlier layer, and stack the terms by hop."""
    for layer in reversed(network.layers[:-1]):
        product: dict[int, Floats] = {}
        for hop, matrix in factor(layer).items():
            for later, columns in polynomial.items():
                product[hop + later] = product.get(hop + later, 0) + matrix @ columns
        roundings = layer.outputs + len(layer.weights)
        polynomial = {hop: round_up(term, roundings) if rounds_up else term for hop, term in product.items()}
    return np.stack([polynomial[hop] for hop in network.total_hops])
