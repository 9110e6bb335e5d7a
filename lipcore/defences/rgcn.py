"""RGCN (Zhu et al., "Robust Graph Convolutional Networks Against Adversarial Attacks").

Each hidden state is a Gaussian. A layer computes a mean μ and a variance σ², and a node with a large variance gets
little attention from its neighbours:

    α = exp(−σ²)        μ ← M (α μ)        σ² ← (M ⊙ M) (α² σ²)

Training samples the last layer. Predictions use its mean, which is the average of those samples.
"""

from dataclasses import dataclass
from typing import ClassVar

import torch
from torch import Tensor
from torch.nn.functional import linear

from lipcore.attacks.plan import AttackPlan
from lipcore.attacks.surrogate import AttackTensors, Surrogate
from lipcore.certification.certifier import Evaluation, Uncertified
from lipcore.defences.base import Defence, FreeWeights, RandomisedObjective
from lipcore.graph.arrays import Array
from lipcore.networks.activations import IDENTITY
from lipcore.networks.layered import LayeredNetwork
from lipcore.operators.base import Operator
from lipcore.operators.product import Propagate, SparseProduct
from lipcore.training.objectives.full_batch import Objective
from lipcore.training.setup.hyperparameters import Hyperparameters
from lipcore.training.setup.plan import TrainingPlan

SMALLEST_VARIANCE = 1e-8
_KL_WEIGHT = 5e-4


@dataclass(frozen=True)
class Gaussians:
    mean: Tensor
    variance: Tensor
    kl_divergence: Tensor
    """The KL divergence of the first layer's states from a standard Gaussian, summed over nodes and channels."""


def gaussian_forward(network: LayeredNetwork, signal: Tensor, product: Propagate) -> Gaussians:
    """Each layer's weights and bias hold the rows for the means, and then those for the variances."""
    assert isinstance(product, SparseProduct)
    mean = variance = signal
    for layer, activation in zip(network.layers, [*network.activations, IDENTITY], strict=True):
        mean_weight, variance_weight = layer.weights[1].chunk(2)
        mean_bias, variance_bias = layer.bias.chunk(2)
        mean = activation.apply(linear(mean, mean_weight, mean_bias))
        variance = linear(variance, variance_weight, variance_bias).relu()
        if layer is network.layers[0]:
            kl_divergence = (mean.square() + variance - (variance + SMALLEST_VARIANCE).log() - 1).sum() / 2
        attention = (-variance).exp()
        mean = product(attention * mean)
        variance = product.squared(attention.square() * variance)
    return Gaussians(mean, variance, kl_divergence)


class GaussianObjective(RandomisedObjective):
    def _forward(self, network: LayeredNetwork) -> tuple[Tensor, Tensor]:
        states = gaussian_forward(network, self._inputs, self._product)
        sample = states.mean + self._noise(states.mean) * (states.variance + SMALLEST_VARIANCE).sqrt()
        return states.mean, self._training_loss(sample) + _KL_WEIGHT * states.kl_divergence / len(self._split_rows[0])


class GaussianCertifier(Uncertified):
    obstacle = "its attention multiplies one hidden signal by another, so its slope has no bound"
    network: LayeredNetwork

    @torch.no_grad()
    def evaluate(self, x: Array, device: torch.device, operator: Operator | None = None) -> Evaluation:
        signal = torch.from_numpy(self.model.input_units.apply(x)).to(device)
        product = self.operator.product(device, torch.float64)
        return Evaluation(
            values=gaussian_forward(self.network.to(device, torch.float64), signal, product).mean.cpu().numpy()
        )


class RGCN(Defence):
    certifier = GaussianCertifier
    requires: ClassVar = {
        "lipschitz_bound": ("auto", None),
        "aggregation": ("sym",),
        "architecture": ("gcn", None),
        "weights": ("signed", None),
    }
    rows_per_unit = 2
    only_classifies = True
    exports_to_pyg = False

    def new_weights(self, plan: TrainingPlan, hyperparameters: Hyperparameters, device: torch.device) -> FreeWeights:
        return FreeWeights(plan, hyperparameters, device)

    def new_objective(self, plan: TrainingPlan, device: torch.device) -> Objective:
        return GaussianObjective(plan, device)

    def surrogate(self, plan: AttackPlan, device: torch.device, seed: int, basis: Tensor | None = None) -> Surrogate:
        tensors = AttackTensors(plan, device)
        propagate = tensors.propagate

        def means(perturbation: Tensor) -> Tensor:
            signal = tensors.signal[0].index_add(0, tensors.sources, perturbation)
            return gaussian_forward(tensors.layered, signal, propagate).mean

        return tensors.surrogate(means)
