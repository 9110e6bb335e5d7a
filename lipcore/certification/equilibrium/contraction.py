"""That an equilibrium exists, is unique, and moves no faster than a bound.

With P', Q' and A for |P|ᵀ|W|ᵀ, |Q|ᵀ|W|ᵀ and |U|ᵀ|W|ᵀ, and d for M's largest row sum, a layer's change obeys

    |ΔF| ≤ d |Δl| P' + M |Δl| Q' + M |Δx| A

So F is a contraction if q = μ ‖A‖ < 1, and then |Δx| ≤ Σ_k M^k |Δl| B_k, where Σ_k B_k z^k = (d P' + z Q')(I − z A)⁻¹.
The same holds for each node's norm, with 1 × 1 matrices of norms. Either series is the envelope of a layered network,
the majorant, which is never run: its bounds, radii and intervals are the equilibrium's.
"""

import math
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import torch

from lipcore.cache import cached_attribute
from lipcore.certification.lipschitz.bounds import envelope_matrix, finite_or_none, network_bounds, witness_of
from lipcore.networks.equilibrium import EquilibriumNetwork, StateLayer
from lipcore.networks.layered import Layer, LayeredNetwork, in_float64
from lipcore.numerics.norms import nonnegative_norm, spectral_norm
from lipcore.numerics.rounding import Floats, power_up, round_up

_MOST_HOPS = 64
_TAIL_SHARE = 1e-4
"""The series is cut where what is left is under this share of it."""

_SERIES_ROUNDING = 1e-7
"""More than the share by which the terms of a series are rounded up."""


@dataclass(frozen=True, eq=False)
class _Terms:
    """P', Q' and A"""

    own: Floats
    neighbour: Floats
    state: Floats


def _terms(layer: StateLayer, trusted: tuple[int, ...]) -> tuple[_Terms, _Terms, list[list[float]]]:
    """By entries, and by norms. Each of those is the smaller of ‖|W||P|‖ and ‖P‖ ‖W‖, whose three norms come last."""
    out = in_float64(layer.out)
    weights = [in_float64(one).copy() for one in (layer.own, layer.neighbour, layer.state)]
    weights[0][:, list(trusted)] = weights[1][:, list(trusted)] = 0
    entries = [round_up(np.abs(weight.T) @ np.abs(out.T), out.shape[1]) for weight in weights]
    found = [[spectral_norm(one) for one in (*pair, out)] for pair in zip(entries, weights, strict=True)]
    norms = [np.array([[min(together, round_up(first * second, 1))]]) for together, first, second in found]
    return _Terms(*entries), _Terms(*norms), found


def _resolve(source: Floats, feedback: Floats) -> Floats:
    """Z ≥ source · Σ_k feedback^k, or infinity. Z ≥ source + Z · feedback proves it, term by term."""
    if np.isfinite(source).all() and nonnegative_norm(feedback)[0] < 1:
        for slack in (1e-12, 1e-9, 1e-6, 1e-3):
            padded = source + slack * source.max(axis=1, keepdims=True) + 1e-140
            found: Floats = np.linalg.solve(np.eye(len(feedback)) - feedback.T, padded.T).T
            if (found > 0).all() and (found >= round_up(source + found @ feedback, len(feedback) + 1)).all():
                return found
    return np.full(source.shape, np.inf)


@dataclass(frozen=True, eq=False)
class Expansion:
    majorant: LayeredNetwork
    tail: float
    """A Lipschitz bound on the terms that the majorant leaves out."""
    tail_by_column: Floats
    """The same, for a change of one input column alone."""


class Contraction:
    """For every M ≥ 0 with a norm of at most `operator_norm`, and row sums of at most `row_sum`."""

    @np.errstate(over="ignore", invalid="ignore")
    def __init__(self, network: EquilibriumNetwork, *, operator_norm: float, row_sum: float) -> None:
        self.network = network
        self.operator_norm = operator_norm
        self.row_sum = row_sum
        pairs = [_terms(layer, () if at else network.trusted) for at, layer in enumerate(network.states)]
        self._entries = [one[0] for one in pairs]
        self._norms = [one[1] for one in pairs]
        self._found = [dict(zip(("own", "neighbour", "state"), one[2], strict=True)) for one in pairs]
        self.factors = [round_up(operator_norm * float(terms.state[0, 0]), 1) for terms in self._norms]
        """Each layer's q."""
        self.q = max(self.factors)

    @np.errstate(over="ignore", invalid="ignore")
    def _total(self, layers: list[_Terms]) -> Floats:
        """The whole series at z = μ, from the first of these layers' inputs to the last one's states."""
        total = None
        for terms in layers:
            source = round_up(self.row_sum * terms.own + self.operator_norm * terms.neighbour, 2)
            source = source if total is None else round_up(total @ source, len(source))
            total = _resolve(source, round_up(self.operator_norm * terms.state, 1))
        assert total is not None
        return total

    def layer_gain(self, position: int) -> float:
        """From a layer's untrusted inputs to its states."""
        return float(self._total(self._norms[position : position + 1])[0, 0])

    def _majorant(self, series: list[Floats], *, by_norms: bool) -> LayeredNetwork:
        network = self.network
        weights = [matrix.T for matrix in series]
        if by_norms:
            one = np.zeros((network.readout.inputs, network.inputs))
            one[0, min(set(range(network.inputs)) - set(network.trusted))] = 1
            weights = [np.where(one > 0, norm, 0) for norm in series]
        first = Layer(dict(enumerate(map(torch.from_numpy, weights))), torch.zeros(network.readout.inputs))
        return LayeredNetwork(
            (first, *network.readout.layers), "by norms" if by_norms else "by entries", trusted=network.trusted
        )

    def _bound(self, total: Floats, *, by_norms: bool) -> float:
        return network_bounds(self._majorant([total], by_norms=by_norms), operator_norm=1.0).best

    @cached_property
    def envelope(self) -> float:
        return self._bound(self._total(self._entries), by_norms=False)

    @cached_property
    def product(self) -> float:
        """ℓ ∏ L_in / (1 − q), where ℓ is the readout's bound."""
        readout = network_bounds(self.network.readout, operator_norm=1.0).best
        product = round_up(float(self._total(self._norms)[0, 0]) * readout, 1)
        return math.inf if math.isnan(product) else product

    @property
    def best(self) -> float:
        return min(self.envelope, self.product) if self.q < 1 else math.inf

    def witness(self) -> dict[str, Any]:
        """What lipclient/checker.py needs. `best` must be finite."""

        def proof(network: LayeredNetwork) -> dict[str, Any]:
            bounds = network_bounds(network, operator_norm=1.0)
            claims = {
                "envelope_bound": finite_or_none(bounds.envelope),
                "product_bound": finite_or_none(bounds.product),
            }
            return claims | witness_of(network, bounds)

        series = [self._total(self._entries[: at + 1]) for at in range(len(self._entries))]
        by_entries = math.isfinite(self.envelope)
        return {
            "operator_norm": self.operator_norm,
            "row_sum": self.row_sum,
            "factors": self.factors,
            "states": [
                {**norms, "series": one.T.tolist() if by_entries else None}
                for norms, one in zip(self._found, series, strict=True)
            ],
            "readout": proof(self.network.readout),
            "whole": proof(self._majorant(series[-1:], by_norms=False)) if by_entries else None,
        }

    @cached_attribute
    def expansion(self) -> Expansion:
        """`best` must be finite."""
        by_norms = not self.envelope <= 2 * self.product
        layers = self._norms if by_norms else self._entries
        total = self._total(layers)
        series = list[Floats]()
        mu = self.operator_norm
        # Each layer's μ^k B_k, so far. The padding in `_resolve` is far above the floors of rounding these up.
        latest = [np.zeros((len(total), len(one.state))) for one in layers]
        summed = np.zeros_like(total)
        for hop in range(_MOST_HOPS + 1):
            now: list[Floats] = []
            for at, terms in enumerate(layers):
                own = now[-1] @ terms.own if at else terms.own * (hop == 0)
                sent = latest[at - 1] @ terms.neighbour if at else terms.neighbour * (hop == 1)
                term = self.row_sum * own + mu * (sent + latest[at] @ terms.state)
                now.append(round_up(term, (len(terms.own) if at else 0) + len(terms.state) + 4))
            series.append(round_up(now[-1] / mu**hop, hop + 2))
            latest = now
            summed = summed + now[-1]
            rest = np.maximum(total - summed * (1 - _SERIES_ROUNDING), 0)
            small = rest.sum(axis=1) <= _TAIL_SHARE * total.sum(axis=1) + 1e-100
            if small.all() or not 1e-60 < power_up(mu, hop + 1) < 1e60:
                break
        rest = round_up(rest, 2)
        tail = self._bound(rest, by_norms=by_norms)
        by_column = np.full(self.network.inputs, tail)
        if not by_norms:
            left_out = envelope_matrix(self._majorant([rest], by_norms=False), 1.0)
            by_column = np.fmin(by_column, round_up(np.hypot.reduce(left_out, axis=1), 4 * left_out.shape[1]))
        return Expansion(self._majorant(series, by_norms=by_norms), tail, by_column)
