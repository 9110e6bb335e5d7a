"""The objective of `adversarial_epsilon` for a classifier with orthogonal weights: the certified worst-case loss.

With such weights, the per-node bound is nearly what an attack reaches, so it can stand in for the attack. Node v's
outputs z_v move by at most L_v ε under a perturbation of norm ε, and its margin by √2 L_v ε, where

    L_v = ‖Σ_k g_k M^k[v, :]‖        Σ_k g_k t^k = Π_layers Σ_k ‖W_k‖ t^k

The loss is taken on the logits

    (z_v − √2 L_v ε · onehot(y_v)) · mean(L) / L_v

The subtraction is that of Tsuzuku et al., "Lipschitz-Margin Training", with a constant for each node. The division
turns each margin into a radius, so that a node gains nothing from a large margin that is also easy to move. That
teaches a layer with several hops to lean on the neighbours where they are more robust than the node itself.

L_v is only estimated here. No proof depends on it.
"""

import math

import torch
from torch import Tensor
from torch.nn.functional import one_hot, pad

from lipcore.networks.base import Network
from lipcore.networks.layered import LayeredNetwork, propagate_hops
from lipcore.training.objectives.full_batch import TRAINING_PART, VALIDATION_PART, Objective, Scores
from lipcore.training.setup.plan import TrainingPlan

_PROBE_BATCHES = 16
_PROBES_PER_BATCH = 16

_SLOPE_FLOOR = 0.05
"""As a fraction of the mean. A node that nothing can move, such as one with no edge, would have infinite logits."""

_TINY = 1e-30


class CertifiedMarginObjective(Objective):
    def __init__(self, plan: TrainingPlan, device: torch.device) -> None:
        super().__init__(plan, device)
        assert plan.options.adversarial_epsilon is not None
        self._margin_budget = math.sqrt(2) * plan.options.adversarial_epsilon
        self._exposed = torch.from_numpy(~plan.trusted & ~plan.dead).to(device)
        self._to_training_units = torch.from_numpy(1 / plan.inputs.spread).to(device, torch.float32)
        self._operator_norm = max(plan.operator.norm / plan.operator_gain, _TINY)
        self._grams: list[Tensor] = []
        """⟨M^k[v, :], M^l[v, :]⟩ as [nodes, hops, hops], for the training nodes and for the validation nodes."""

    def __call__(self, network: Network) -> Scores:
        assert isinstance(network, LayeredNetwork)
        outputs = self._outputs(network)
        coefficients = self._path_norms(network)
        self._grams = self._grams or self._estimate_grams(len(coefficients))
        bound = (coefficients * self._operator_norm ** torch.arange(len(coefficients), device=self.device)).sum()
        bound = bound.clamp(min=_TINY)
        training, validation = (outputs.index_select(0, rows) for rows in self._split_rows)
        loss = self._worst_case_loss(training, TRAINING_PART, coefficients, bound)
        with torch.no_grad():
            validation_loss = self._worst_case_loss(validation, VALIDATION_PART, coefficients, bound)
            return Scores(loss, validation_loss, self._score(validation, self._split_targets[VALIDATION_PART]))

    def _worst_case_loss(self, outputs: Tensor, part: int, coefficients: Tensor, bound: Tensor) -> Tensor:
        classes = self._split_targets[part]
        shares = coefficients / bound
        squares = (self._grams[part].flatten(1) @ torch.outer(shares, shares).flatten()).clamp(min=_TINY)
        # The slopes are fractions of the bound. The mean has no gradient, or the filters could win by raising it.
        mean = squares.detach().sqrt().mean()
        slopes = (squares + (_SLOPE_FLOOR * mean).square()).sqrt()
        offsets = self._margin_budget * bound * one_hot(classes, outputs.shape[1])
        return self._loss(mean * (outputs / slopes[:, None] - offsets), classes)

    def _path_norms(self, network: LayeredNetwork) -> Tensor:
        """g_k for each k from 0, for inputs in `input_scale` units."""
        coefficients = torch.ones(1, device=self.device)
        for position, layer in enumerate(network.layers):
            weights = layer.weights
            if not position:
                weights = {hop: (w * self._to_training_units)[:, self._exposed] for hop, w in weights.items()}
            terms = [pad(coefficients * _orthogonal_norm(w), (hop, max(weights) - hop)) for hop, w in weights.items()]
            coefficients = torch.stack(terms).sum(dim=0)
        return coefficients * math.prod(activation.slope for activation in network.activations)

    def _estimate_grams(self, hops: int) -> list[Tensor]:
        """Hutchinson's estimator: the mean of (M^k r)_v (M^l r)_v over random signs r."""
        generator = torch.Generator().manual_seed(self.plan.options.seed)
        grams = [torch.zeros(len(rows), hops, hops, device=self.device) for rows in self._split_rows]
        for _ in range(_PROBE_BATCHES):
            probes = torch.randn(len(self._inputs), _PROBES_PER_BATCH, generator=generator).sign().to(self.device)
            powers = propagate_hops(probes, range(hops), self._propagate).values()
            for gram, rows in zip(grams, self._split_rows, strict=True):
                probed = torch.stack([power[rows] for power in powers], dim=1)
                gram.baddbmm_(probed, probed.mT, alpha=1 / (_PROBE_BATCHES * _PROBES_PER_BATCH))
        return grams


def _orthogonal_norm(weight: Tensor) -> Tensor:
    """The root mean square of the singular values, which are all equal. The largest would have no stable gradient."""
    norm: Tensor = torch.linalg.vector_norm(weight)
    return norm / math.sqrt(max(min(weight.shape), 1))
