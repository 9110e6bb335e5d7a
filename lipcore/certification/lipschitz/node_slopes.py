"""How fast one node's output can move, per unit of ℓ2 change in all inputs.

Fix a combination d of the outputs, such as one score minus another. Expanding the network by hops gives
vectors g_k ≥ 0 over the features such that, at node v,

    |change of ⟨d, output⟩| ≤ Σ_k Σ_u M^k[v, u] ⟨g_k, |Δ_u|⟩ ≤ L ‖Δ‖
    L² = Σ_kl ⟨M^k[v, :], M^l[v, :]⟩ ⟨g_k, g_l⟩

The same holds with scalars g_k made of the weights' norms, and ‖Δ_u‖ for |Δ_u|. The smaller L is used. An
output gain multiplies it, and a linear path adds the norm of its column for that combination.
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

_Series = Mapping[int, Floats]
"""A polynomial in M whose coefficients are matrices, by hop."""


@np.errstate(over="ignore", invalid="ignore")
def node_slopes(
    network: LayeredNetwork,
    operator: Operator,
    nodes: Ints,
    *,
    leader: int | None = None,
    table: RowProducts | None = None,
) -> Floats:
    """L for each of `nodes` and each output j, rounded up: [n, outputs].

    With a `leader` c, column j is for score c minus score j. Without, it is for output j itself. `table` stands in
    for the operator's own where only some nodes can be perturbed.
    """
    table = table or operator.row_products(network.total_hops)
    squares = [
        table.quadratic(nodes, round_up(np.einsum("kfc,lfc->ckl", gains, gains), gains.shape[1]))
        for gains in hop_gains(network, operator, leader=leader)
    ]
    smallest = np.fmin.reduce(squares)
    slopes = np.sqrt(smallest)
    if network.output_gain is not None:
        slopes *= np.abs(in_float64(network.output_gain)[nodes])
    if (straight := path_gains(network, nodes, norm="l2", leader=leader)) is not None:
        slopes += round_up(np.linalg.norm(straight, axis=-1), operator.nodes + 2)
    return round_up(np.where(np.isnan(slopes), np.inf, slopes), 3)


def path_gains(network: LayeredNetwork, nodes: Ints, *, norm: str, leader: int | None = None) -> Floats | None:
    """[n, outputs, N]: the linear path moves output j at v by at most Σ_u gains[v, j, u] ‖Δ_u‖, in `norm`."""
    if (path := network.exposed.path_array) is None:
        return None
    columns = path[:, :, nodes] if leader is None else path[:, :, nodes, leader, None] - path[:, :, nodes]
    sizes: Floats = np.linalg.norm(columns, 2 if norm == "l2" else 1, axis=1)
    return round_up(sizes.transpose(1, 2, 0), network.inputs + 4)


@dataclass(frozen=True, eq=False)
class _Gains:
    """Each is [hops, 1 or features, outputs], with hops as in `network.total_hops`."""

    scalars: Floats
    rising: Floats | None = None
    """With `falling`: an entry of the Jacobian lies between the sums of −M^k falling_k and of M^k rising_k."""
    falling: Floats | None = None

    @property
    def both_ways(self) -> Floats | None:
        if self.rising is None or self.falling is None:
            return None
        rows = [np.concatenate(pair, axis=2) for pair in ((self.rising, self.falling), (self.falling, self.rising))]
        return np.concatenate(rows, axis=1)


def hop_gains(network: LayeredNetwork, operator: Operator, *, leader: int | None = None) -> list[Floats]:
    """Each valid form of g, the scalars first."""
    gains = _gains(network, operator, leader)
    if gains.rising is None or gains.falling is None:
        return [gains.scalars]
    return [gains.scalars, np.maximum(gains.rising, gains.falling)]


def signed_gains(network: LayeredNetwork, operator: Operator) -> Floats | None:
    """[hops, (down, up) × features, (fall, rise) × outputs], or None where only the scalars hold."""
    return _gains(network, operator, None).both_ways


def _gains(network: LayeredNetwork, operator: Operator, leader: int | None) -> _Gains:
    def find() -> _Gains:
        return _find_gains(network.exposed, operator.signed, leader)

    if leader is not None and leader >= KEPT_LEADERS:
        return find()
    return memoize(network, ("gains", operator.signed, leader), find)


@np.errstate(over="ignore", invalid="ignore")
def _find_gains(network: LayeredNetwork, signed: bool, leader: int | None) -> _Gains:
    last = {hop: (w if leader is None else w[leader] - w).T for hop, w in network.layers[-1].arrays.items()}
    width = network.layers[-1].inputs
    column_norms = {
        hop: round_up(np.sqrt((columns * columns).sum(axis=0, keepdims=True)), width + 4)
        for hop, columns in last.items()
    }
    forms = [_expand(network, column_norms, _norm_series, upward=True)]
    if network.activation.entrywise and not signed:
        sizes = {hop: round_up(np.abs(columns), 1) for hop, columns in last.items()}
        paths = _expand(network, sizes, _size_series, upward=True)
        sides = [paths, paths]
        if network.activation.monotone:
            # Slopes in [0, s] keep each path's sign. The paths of one sign sum to (Σ|path| ± Σ path) / 2.
            net = _expand(network, last, _signed_series, upward=False)
            operations = sum(layer.outputs + len(layer.weights) for layer in network.layers) + 2
            halves = (np.maximum(paths + sign * net, 0) / 2 for sign in (1, -1))
            sides = [np.fmin(paths, round_up(half + gamma(operations) * paths, 3)) for half in halves]
        forms += sides
    return _Gains(*(round_up(activation_gain(network) * form, 1) for form in forms))


@np.errstate(over="ignore", invalid="ignore")
def source_gains(network: LayeredNetwork, operator: Operator, *, norm: str, leader: int | None = None) -> Floats:
    """[hops, outputs]: the layers move output j at v by at most Σ_k Σ_u |M|^k[v, u] gains[k, j] ‖Δ_u‖.

    `norm` is that of Δ_u: "l2" or "linf". The paths of each length are bounded apart, so each length can
    take its own best form.
    """
    scalars, *vectors = hop_gains(network, operator, leader=leader)
    if norm == "l2":
        forms = [scalars[:, 0], *(np.sqrt(round_up(form * form, 1).sum(axis=1)) for form in vectors)]
    else:
        forms = [
            scalars[:, 0] * np.sqrt(network.inputs - len(network.trusted)),
            *(form.sum(axis=1) for form in vectors),
        ]
    smallest = np.fmin.reduce(forms)
    return round_up(np.where(np.isnan(smallest), np.inf, smallest), network.inputs + 2)


def _norm_series(layer: Layer) -> _Series:
    return {hop: np.array([[norm]]) for hop, norm in weight_norms(layer).items()}


def _size_series(layer: Layer) -> _Series:
    return {hop: np.abs(weight.T) for hop, weight in layer.arrays.items()}


def _signed_series(layer: Layer) -> _Series:
    return {hop: weight.T for hop, weight in layer.arrays.items()}


def _expand(network: LayeredNetwork, series: _Series, factor: Callable[[Layer], _Series], *, upward: bool) -> Floats:
    """Multiply the last layer's `series` by each earlier layer's `factor`, and stack it by rising hop."""
    for layer in reversed(network.layers[:-1]):
        product: dict[int, Floats] = {}
        for hop, matrix in factor(layer).items():
            for later, columns in series.items():
                product[hop + later] = product.get(hop + later, 0) + matrix @ columns
        operations = layer.outputs + len(layer.weights)
        series = {hop: round_up(term, operations) if upward else term for hop, term in product.items()}
    return np.stack([series[hop] for hop in network.total_hops])
