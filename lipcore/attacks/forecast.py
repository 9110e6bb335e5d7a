"""The surrogate and the certified RMSE of a forecast whose fills or consensus stand round its network."""

import math
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from lipcore.attacks.plan import AttackPlan
from lipcore.certification.certifier import Certifier, Evaluation
from lipcore.certification.forecast.fill import through_fill
from lipcore.certification.robustness.budget import BudgetBounds
from lipcore.certification.robustness.intervals import PerturbationSet
from lipcore.forecasting.imputation import Fill
from lipcore.models.model import frozen_network
from lipcore.networks.device_graph import DeviceGraph
from lipcore.networks.layered import as_batch, from_batch
from lipcore.numerics.rounding import Floats, round_up, safe_norm


class DifferentiableForecast:
    """The model in float32, on inputs [B, N, columns] in the network's units."""

    def __init__(self, plan: AttackPlan, device: torch.device) -> None:
        model = plan.model
        self._device = device
        self._network = frozen_network(model).to(device, torch.float32)
        self._graph = DeviceGraph(model.operator(plan.graph), plan.graph.edges, device, torch.float32)
        self._consensus = model.consensus
        self._fill = plan.imputed[1]
        self.clean = torch.from_numpy(model.input_units.apply(plan.x)).to(device, torch.float32)

    def inputs(self, change: Tensor) -> Tensor:
        """The inputs after a change of the present readings, [..., B, N, columns], which moves the filled ones too."""
        if (fill := self._fill) is None:
            return self.clean + change
        flat = change.reshape(-1, self.clean.numel())
        moves = (flat[:, self._tensor(fill.sources)] * self._tensor(fill.weights).float()).sum(dim=-1)
        return self.clean + flat.index_add(1, self._tensor(fill.targets), moves).view_as(change)

    def own(self, inputs: Tensor) -> Tensor:
        """The network's outputs, [B, N, T]."""
        return from_batch(self._network.read_out(as_batch(inputs), self._graph), inputs.shape[1])

    def estimates(self, inputs: Tensor, rows: Tensor) -> Tensor:
        """[B, n, G, T], at the nodes `rows`: [B, n], or [1, n] for the same ones in every input."""
        assert self._consensus is not None
        consensus = self._consensus
        batch = torch.arange(len(inputs), device=self._device)[:, None, None, None]
        gathered = inputs[..., self._tensor(consensus.columns)][batch, self._tensor(consensus.peers)[rows]]
        weighted = torch.einsum("bngsp,bngspt->bngt", gathered, self._tensor(consensus.weights)[rows])
        return weighted + self._tensor(consensus.bias)[rows]

    def outputs(self, inputs: Tensor, rows: Tensor) -> Tensor:
        """[B, n, T], at the nodes `rows`, before `target_range`."""
        own = self.own(inputs).index_select(1, rows)
        if self._consensus is None:
            return own
        ordered = self.estimates(inputs, rows[None]).sort(dim=2).values
        faults = ordered.shape[2] // 2
        margin = self._tensor(self._consensus.margin)[rows]
        return own.clamp(ordered[:, :, faults - 1] - margin, ordered[:, :, faults] + margin)

    def _tensor(self, array: np.ndarray) -> Tensor:
        return torch.tensor(array, device=self._device)


def forecast_surrogate(plan: AttackPlan, device: torch.device) -> Callable[[Tensor], Tensor]:
    model = DifferentiableForecast(plan, device)
    sources = torch.from_numpy(plan.sources).to(device)
    targets = torch.from_numpy(plan.targets).to(device)
    free = torch.from_numpy(plan.free).to(device, torch.float32)

    def outputs(perturbation: Tensor) -> Tensor:
        change = torch.zeros_like(model.clean).index_add(1, sources, perturbation * free)
        return model.outputs(model.inputs(change), targets)

    return outputs


@dataclass(frozen=True, kw_only=True, eq=False)
class ForecastBudgetBounds(BudgetBounds):
    """The inherited fields are about the network alone, at the filled input."""

    certifier: Certifier
    evaluation: Evaluation
    x: Floats
    """The filled input, [N, columns] in raw units."""
    fill: Fill | None

    @property
    def total_bound(self) -> float:
        return round_up(self.certifier.bound * (1 if self.fill is None else self.fill.norm), 1)

    def _interval_moves(self, budget: float) -> Floats:
        """How far each output can move when the whole budget is spent against it, [targets, outputs]."""
        box = np.zeros(self.x.shape)
        box[self.sources] = 0 if self.norm == "l2" else budget
        box[:, list(self.network.trusted)] = 0
        errors = PerturbationSet(down=box, up=box, ball=budget if self.norm == "l2" else 0.0)
        if self.fill is not None:
            errors = through_fill(errors, self.fill, self.certifier.model, self.x)
        lower, upper = self.certifier.output_bounds(self.evaluation, errors).of_outputs(self.targets)
        values = self.evaluation.values[self.targets]
        moves: Floats = np.maximum(values - lower, upper - values)
        return round_up(moves, 1)

    def rounding(self, budget: float) -> Floats:
        """An interval at a budget of 0 is all rounding. That grows with the input, and so with the budget."""
        growth = 1 + self.length(budget)
        total: Floats = super().rounding(budget) + growth * self._interval_moves(1e-100).sum(axis=1)
        return round_up(total, 4)

    @np.errstate(over="ignore", invalid="ignore")
    def largest_rmse(self, errors: Floats, scale: Floats, budget: float) -> float:
        """The smallest of: every output at its own worst, the Lipschitz bound, and the network's collective bound."""
        known = ~np.isnan(errors)
        sizes = round_up(errors + self.rounding(budget)[:, None] * scale, 2)
        norms = [
            safe_norm((errors + scale * self._interval_moves(budget))[known]),
            safe_norm(sizes[known]) + scale.max() * self.total_bound * self.length(budget),
        ]
        best = round_up(float(np.fmin.reduce(norms)) / math.sqrt(known.sum()), 4 * errors.size + 8)
        if self.fill is None or self.certifier.model.consensus is not None:
            return best
        # The filled readings count as attacked too, within a budget that holds all that the fills can add.
        stretch = self.fill.norm if self.norm == "l2" else max(np.abs(self.fill.weights).sum(axis=1).max(), 1)
        network_only = BudgetBounds(
            network=self.network,
            operator=self.operator,
            outputs=self.outputs,
            sources=np.union1d(self.sources, self.fill.targets // self.x.shape[1]),
            targets=self.targets,
            norm=self.norm,
        )
        return min(best, network_only.largest_rmse(sizes, scale, round_up(budget * stretch, 32)))
