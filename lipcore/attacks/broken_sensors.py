"""The attack with `faulty`: a few sensors break, and may then read anything in `faulty_range`.

For each scored node and each direction, the gradient says which sensors can move that node most, and which end of the
range each of their readings should take. Every such attack is then run on the served model, beside sensors that are
stuck at one end. Two pairs of scores come out, and in each the proof is on one side and the attack on the other:

    half_width   half the mean range of an output, where each output faces its own worst sensors
    rmse         over all outputs, for the one worst set of sensors
"""

import math
import time
from collections.abc import Callable, Iterator
from itertools import combinations, islice

import numpy as np
import torch

from lipcore.attacks.evaluation import broken_certificate
from lipcore.attacks.forecast import DifferentiableForecast
from lipcore.attacks.plan import AttackPlan
from lipcore.attacks.state import Finding
from lipcore.attacks.targets import has_several_targets, rmse_by_target
from lipcore.certification.certifier import certifier_for
from lipcore.certification.forecast.fill import through_fill
from lipcore.errors import InputError
from lipcore.graph.arrays import Ints
from lipcore.inference.tolerance import AppliedTolerance, Tolerance
from lipcore.models.examples import batches, evenly
from lipcore.numerics.rounding import UNIT_ROUNDOFF, Floats, round_up

METHOD = "broken sensors"

_MAX_AIMED_ENTRIES = 2**23
"""Nodes that are aimed at, times the entries of one input. On a larger graph, evenly spaced ones stand for all."""

_MAX_SETS = 10
"""The sets of sensors that are tried for one node and direction."""

Attack = dict[int, Floats]
"""The raw inputs [columns] of each broken node."""


def aimed_rows(plan: AttackPlan) -> Ints:
    """The places in `plan.targets` of the nodes that the half-widths are about."""
    most = max(_MAX_AIMED_ENTRIES // (plan.graph.nodes * plan.model.network.inputs), 4)
    return evenly(np.arange(len(plan.targets)), most)


class SensorBreaker:
    """Attacks the only example of a plan."""

    def __init__(self, plan: AttackPlan, device: torch.device) -> None:
        self._plan = plan
        self._device = device
        self._certifier = certifier_for(plan.model, plan.graph)
        self._sent = plan.sent[0]
        self._aimed = aimed_rows(plan)
        self._known = ~np.isnan(plan.truth[0])
        low, high = self._tolerance(1).faulty_range
        self._breakable = np.zeros(self._sent.shape, bool)
        self._breakable[plan.sources] = plan.free[0] & ~np.isnan(low)
        self._ends = [np.where(self._breakable, end, self._sent) for end in (low, high)]
        self._clean = self._served([{}])[0]
        if not np.isfinite(self._clean).all():
            raise InputError("The model's outputs overflow float64 on this data. Send it in the training units.")
        self._lowest = self._clean.copy()
        self._highest = self._clean.copy()
        self._worst: tuple[float, Attack] = (self._squared_error(self._clean), {})
        self._singles: dict[int, tuple[float, Attack]] = {}

    def findings(self, report: Callable[[str, float], None]) -> Iterator[tuple[float, Finding]]:
        """For each count of broken sensors, from 0. An attack on fewer sensors counts for more too."""
        yield 0.0, self._finding({}, None, 0.0)
        aims = list(self._aims())
        for count in range(1, len(self._plan.options.epsilons) + 1):
            report(METHOD, count)
            for gains, readings, row in aims:
                sets = self._sensor_sets(gains, row, count)
                self._try([{node: one[node] for node in nodes} for nodes in sets for one in readings])
            harmful = sorted(self._singles.values(), key=lambda single: -single[0])[:count]
            self._try([{node: inputs for _, attack in harmful for node, inputs in attack.items()}])
            began = time.perf_counter()
            scores, worst = self._certified_scores(count)
            yield float(count), self._finding(scores, worst, time.perf_counter() - began)

    def _tolerance(self, count: int) -> AppliedTolerance:
        plan = self._plan
        spared = plan.matched.as_sent(np.setdiff1d(plan.graph.positions, plan.sources))
        tolerance = Tolerance(faulty=count, faulty_range=plan.options.faulty_range, reliable=tuple(spared.tolist()))
        return AppliedTolerance(tolerance, plan.matched)

    def _aims(self) -> Iterator[tuple[Floats, list[Floats], int]]:
        """For each node and direction: what each sensor can do to it to first order, and the readings to try."""
        plan = self._plan
        model = DifferentiableForecast(plan, self._device)
        scale = plan.model.input_units.scale
        for rows in batches(plan.targets[self._aimed], plan.graph.nodes * plan.model.network.widest):
            nodes = torch.from_numpy(rows).to(self._device)
            with torch.enable_grad():
                change = model.clean.new_zeros((len(rows), *self._sent.shape), requires_grad=True)
                inputs = model.inputs(change)
                # The sum of all arguments of a consensus has a gradient even for those that do not bind yet.
                total = model.own(inputs)[torch.arange(len(rows)), nodes].sum()
                if plan.model.consensus is not None:
                    total = total + model.estimates(inputs, nodes[:, None]).sum()
                gradients = torch.autograd.grad(total, change)[0].nan_to_num().cpu().numpy() / scale
            for row, gradient in zip(rows.tolist(), gradients, strict=True):
                for sign in (-1, 1):
                    corner = np.where(sign * gradient > 0, self._ends[1], self._ends[0])
                    gains = np.nansum(sign * gradient * (corner - self._sent), axis=1)
                    yield gains, [corner, self._ends[sign > 0]], row

    def _sensor_sets(self, gains: Floats, row: int, count: int) -> list[list[int]]:
        """The most harmful sensors. Against a consensus, also sets with one sensor for each of some arguments."""
        sources = self._plan.sources
        ranked = sources[np.argsort(-gains[sources], kind="stable")].tolist()
        sets = [ranked[:count]]
        if (consensus := self._plan.model.consensus) is not None:
            leaders = [row, *(int(group[gains[group].argmax()]) for group in consensus.peers[row])]
            leaders = [node for node in leaders if self._breakable[node].any()]
            for chosen in islice(combinations(leaders, min(count, len(leaders))), _MAX_SETS):
                sets.append(list(dict.fromkeys([*chosen, *ranked[:count]]))[:count])
        return [list(nodes) for nodes in dict.fromkeys(tuple(sorted(nodes)) for nodes in sets)]

    def _served(self, attacks: list[Attack]) -> Floats:
        """[attacks, targets, T] in raw units."""
        plan = self._plan
        x = np.repeat(self._sent[None], len(attacks), axis=0)
        for one, attack in zip(x, attacks, strict=True):
            for node, inputs in attack.items():
                one[node] = inputs
        values = self._certifier.values(plan.model.impute(x)[0], self._device)
        return plan.model.output_units.restore(values)[:, plan.targets]

    def _squared_error(self, outputs: Floats) -> float:
        return float(np.square((outputs - self._plan.truth[0])[self._known]).sum())

    @np.errstate(over="ignore", invalid="ignore")
    def _try(self, attacks: list[Attack]) -> None:
        for attack, outputs in zip(attacks, self._served(attacks), strict=True):
            if not math.isfinite(error := self._squared_error(outputs)):
                continue
            self._lowest = np.minimum(self._lowest, outputs)
            self._highest = np.maximum(self._highest, outputs)
            self._worst = max(self._worst, (error, attack), key=lambda pair: pair[0])
            if len(attack) == 1 and error > self._singles.get(node := next(iter(attack)), (0, {}))[0]:
                self._singles[node] = (error, {node: attack[node].copy()})

    @np.errstate(over="ignore", invalid="ignore")
    def _certified_scores(self, count: int) -> tuple[dict[str, float | None], Floats]:
        """The scores, and a bound on the error of each output. Missing readings stay missing.

        Raises `CertificateError` if an attack so far is outside an interval.
        """
        plan = self._plan
        model = plan.model
        x, fill = model.impute(self._sent)
        errors = self._tolerance(count).errors(x, np.zeros(x.shape, bool)).without_faults_at(np.isnan(self._sent))
        errors = errors if fill is None else through_fill(errors, fill, model, x)
        bounds = self._certifier.output_bounds(self._certifier.evaluate(x, self._device), errors)
        lower, upper = model.output_units.at(plan.targets).restore_interval(*bounds.of_outputs(plan.targets))
        if (escaped := (self._lowest < lower) | (self._highest > upper)).any():
            node = plan.targets[escaped.any(axis=1).argmax()]
            raise broken_certificate(f"{count} broken sensor(s) took node {node} out of its interval")
        truth = plan.truth[0]
        rounding = 4 * UNIT_ROUNDOFF * (np.abs(truth) + np.abs(lower) + np.abs(upper))
        worst = np.where(self._known, np.maximum(truth - lower, upper - truth) + rounding, 0)
        total = round_up(
            self._largest_total(np.square(worst).sum(axis=1), count, has_fill=fill is not None), worst.size
        )
        scores = {
            "certified_rmse": round_up(math.sqrt(total / self._known.sum()), worst.size + 8),
            "certified_half_width": round_up(float((upper - lower)[self._aimed].mean()) / 2, worst.size + 4),
        }
        return {name: score if math.isfinite(score) else None for name, score in scores.items()}, worst

    def _largest_total(self, worst: Floats, count: int, *, has_fill: bool) -> float:
        """A bound on the squared error, from each target's worst. A sensor harms only the targets that read it."""
        plan = self._plan
        network = self._certifier.proof_network
        assert network is not None
        if has_fill or network.total_hops != (0,) or network.has_linear_path:
            return float(worst.sum())
        clean = np.where(self._known, np.square(self._clean - plan.truth[0]), 0).sum(axis=1)
        read = plan.targets[:, None]
        if (consensus := plan.model.consensus) is not None:
            read = np.hstack([read, consensus.peers[plan.targets].reshape(len(read), -1)])
        harms = np.bincount(read.ravel(), np.repeat(np.maximum(worst - clean, 0), read.shape[1]), plan.graph.nodes)
        # The allowance covers the different rounding of a batch, at the targets that no broken sensor reaches.
        return min(float(clean.sum() + np.sort(harms[plan.sources])[-count:].sum() + 1e-9 * worst.sum()), worst.sum())

    def _finding(self, certified: dict[str, float | None], worst: Floats | None, seconds: float) -> Finding:
        error, attack = self._worst
        labels = int(self._known.sum())
        delta = np.zeros(self._sent.shape)
        for node, inputs in attack.items():
            delta[node] = np.nan_to_num(inputs - self._sent[node])
        scores = {
            "certified_rmse": certified.get("certified_rmse"),
            "attacked_rmse": math.sqrt(error / labels),
            "certified_half_width": certified.get("certified_half_width"),
            "attacked_half_width": float((self._highest - self._lowest)[self._aimed].mean()) / 2,
        }
        method = METHOD if attack else None
        return Finding(
            labels=labels,
            scores=scores,
            method=method,
            seconds=seconds,
            delta=delta[self._plan.sources],
            by_target=self._by_target(attack, worst) if has_several_targets(self._plan.model) else None,
        )

    def _by_target(self, attack: Attack, worst: Floats | None) -> Floats:
        attacked = rmse_by_target(self._served([attack])[0] - self._plan.truth[0], self._known)
        certified = np.full(len(attacked), np.nan)
        if worst is not None:
            certified = round_up(rmse_by_target(worst, self._known), 4 * len(worst) + 8)
        return np.stack([self._known.sum(axis=0), attacked, certified])
