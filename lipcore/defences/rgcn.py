"""RGCN (Zhu et al., "Robust Graph Convolutional Networks Against Adversarial Attacks").

Each hidden state is a Gaussian. A layer computes a mean μ and a variance σ², and a node with a large variance gets
little attention from its neighbours:

    α = exp(−σ²)        μ ← M (α μ)        σ² ← (M ⊙ M) (α² σ²)

Training samples the last layer. Predictions use its mean, which is the average of those samples.
"""

from dataclasses import dataclass

from torch import Tensor
from torch.nn.functional import linear

from lipcore.networks.layered import LayeredNetwork
from lipcore.operators.product import Propagate, SparseProduct

SMALLEST_VARIANCE = 1e-8


@dataclass(frozen=True)
class Gaussians:
    mean: Tensor
    variance: Tensor
    divergence: Tensor
    """Of the first layer's states from a standard Gaussian, summed."""


def gaussian_forward(network: LayeredNetwork, signal: Tensor, product: Propagate) -> Gaussians:
    """Each layer's weights and bias hold the rows for the means, and then those for the variances."""
    assert isinstance(product, SparseProduct)
    mean = variance = signal
    for layer in network.layers:
        (mean_weight, variance_weight) = layer.weights[1].chunk(2)
        (mean_bias, variance_bias) = layer.bias.chunk(2)
        mean = linear(mean, mean_weight, mean_bias)
        variance = linear(variance, variance_weight, variance_bias).relu()
        if layer is not network.layers[-1]:
            mean = network.activation.apply(mean)
        if layer is network.layers[0]:
            divergence = (mean.square() + variance - (variance + SMALLEST_VARIANCE).log() - 1).sum() / 2
        attention = (-variance).exp()
        mean = product(attention * mean)
        variance = product.squared(attention.square() * variance)
    return Gaussians(mean, variance, divergence)
