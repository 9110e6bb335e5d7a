"""Randomised smoothing (Cohen et al., "Certified Adversarial Robustness via Randomized Smoothing").

The class is the one that the network gives most often when Gaussian noise of deviation σ is added to every reading.
If its chance is at least p > ½, no ℓ2 change below σ Φ⁻¹(p) alters it. p is only estimated, so the radius holds with
a confidence of 1 − α for each node, and is no proof.
"""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
import torch
from scipy.special import betaincinv, ndtri
from torch import Tensor

from lipcore.graph.arrays import Bools
from lipcore.graph.graph import digest
from lipcore.networks.layered import Layer, LayeredNetwork
from lipcore.numerics.rounding import Floats
from lipcore.operators.base import Operator
from lipcore.operators.product import Propagate

SAMPLES = 1000
ALPHA = 0.001

_CHOOSING_SAMPLES = 100
"""These choose the class to be tested, so that the samples that test it do not depend on the choice."""

_RESOLUTION = 1e-11
"""Noise under this share of the signal is too near the rounding of float64, and every node abstains."""


@dataclass(frozen=True, eq=False)
class Votes:
    shares: Floats
    """[N, classes]"""
    radius: Floats
    abstained: Bools


def first_layer_noise(
    layer: Layer, propagate: Propagate, *, nodes: int, noise: float, generator: torch.Generator
) -> Callable[[], Tensor]:
    """Draws what noise on the input adds to the layer's output.

    The layer sees noise only through its stacked weights W = (Q R)ᵀ. So R alone gives the same distribution from as
    many numbers per node as W has rows, which is usually far fewer than the features.
    """
    triangle = torch.linalg.qr(torch.cat(list(layer.weights.values())).T.double()).R
    blocks = (noise * triangle.T).to(layer.bias).chunk(len(layer.weights))
    narrow = Layer(dict(zip(layer.weights, blocks, strict=True)), torch.zeros_like(layer.bias))
    like = layer.bias
    return lambda: narrow(
        torch.randn(nodes, narrow.inputs, generator=generator, device=like.device, dtype=like.dtype), propagate
    )


def vote(network: LayeredNetwork, operator: Operator, signal: Floats, *, noise: float, device: torch.device) -> Votes:
    """The noise is seeded by a hash of the input: an answer repeats, and no other input's noise tells of this one's."""
    generator = torch.Generator(device).manual_seed(int(digest(noise, signal + 0)[:15], 16))
    exact = network.layers[0].map(lambda tensor: tensor.to(device, torch.float64))
    first = exact(torch.from_numpy(signal).to(device), operator.product(device, torch.float64))
    network = network.to(device, torch.float32)
    propagate = operator.product(device, torch.float32)
    draw = first_layer_noise(network.layers[0], propagate, nodes=len(signal), noise=noise, generator=generator)

    def count(samples: int) -> Floats:
        tally = torch.zeros(len(signal), network.outputs, dtype=torch.float64, device=device)
        one = torch.ones_like(tally[:, :1])
        for _ in range(samples):
            # Rounding after the noise is added is part of the network that votes. Rounding before it would not be.
            scores = network.after_first((first + draw()).float(), propagate)
            tally.scatter_add_(1, scores.argmax(dim=1, keepdim=True), one)
        return tally.cpu().numpy()

    chosen = count(_CHOOSING_SAMPLES).argmax(axis=1)
    tally = count(SAMPLES)
    wins = tally[np.arange(len(tally)), chosen]
    chance = np.where(wins > 0, betaincinv(np.maximum(wins, 1), SAMPLES - wins + 1, ALPHA), 0)  # Clopper–Pearson
    if noise < _RESOLUTION * np.abs(signal).max() or draw().abs().max() < _RESOLUTION * first.abs().max():
        chance[:] = 0
    return Votes(tally / SAMPLES, noise * ndtri(np.maximum(chance, 0.5)), chance <= 0.5)
