"""The loss and the validation score of a network in training units.

In training units, inputs and numeric targets are standardised, and M is divided by the plan's operator gain.
"""

from collections.abc import Callable, Iterator
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from lipcore.graph.arrays import Ints
from lipcore.graph.graph import TRAIN
from lipcore.models.checkpointer import State
from lipcore.networks.base import Network
from lipcore.networks.layered import LayeredNetwork, propagate_hops
from lipcore.operators.product import Propagate, SparseProduct
from lipcore.operators.reordering import by_hub, renumbered
from lipcore.operators.sparse import SparseOperator
from lipcore.training.objectives.fused_pass import FusedPass
from lipcore.training.setup.plan import TrainingPlan

_SHARPNESS = 1.8
"""Multiplies the scores in the loss. Under a tight bound they are too small for the softmax to tell them apart."""

_RENUMBERED = range(100_000, 5_000_000)
"""The entries of M. A smaller graph is in the cache anyway, and for a larger one the gain is not worth a copy."""

_POWER = 0.7
_CROSS_ENTROPY_SHARE = 0.05


def _class_loss(scores: Tensor, classes: Tensor) -> Tensor:
    """Mostly (1 − p^q) / q (Zhang and Sabuncu, "Generalized Cross Entropy Loss for Training Deep Neural Networks
    with Noisy Labels").

    Cross-entropy spends a bounded model's slope on nodes that it cannot get right. This loss levels off for them,
    and a small share of cross-entropy keeps a class that starts badly from being given up.
    """
    # Classes go on the first axis: a softmax over a short last axis does not vectorise.
    log_chance = (_SHARPNESS * scores.T.contiguous()).log_softmax(dim=0).gather(0, classes[None])
    levelled = (1 - (_POWER * log_chance).exp().mean()) / _POWER
    return (1 - _CROSS_ENTROPY_SHARE) * levelled - _CROSS_ENTROPY_SHARE * log_chance.mean()


@dataclass(frozen=True)
class Scores:
    loss: Tensor
    """On the training nodes, with its graph for autograd."""
    validation_loss: Tensor
    validation_score: Tensor
    """Accuracy, or the RMSE of the standardised targets."""


class Objective:
    """For one snapshot, which it holds on the device. The input is fixed, so it is propagated once, here."""

    def __init__(self, plan: TrainingPlan, device: torch.device) -> None:
        self.plan = plan
        self.device = device
        self.classifies = plan.labels.classes is not None
        self._product = plan.operator.product(device, torch.float32)
        self._hold_data(plan)

    @property
    def _propagate(self) -> Propagate:
        gain = self.plan.operator_gain
        return self._product if gain == 1 else lambda signal: self._product(signal / gain)

    def _hold_data(self, plan: TrainingPlan) -> None:
        order = self._renumber(plan)
        self._inputs = torch.from_numpy(plan.standard_inputs(np.arange(1))[0][order]).to(self.device)
        self._powers = propagate_hops(self._inputs, plan.options.layer_hops, self._propagate)
        self._whole = None
        if isinstance(self._product, SparseProduct) and max(self._powers) == 1:
            self._whole = FusedPass(self._product, self._powers, plan.operator_gain)
            self._powers = self._whole.powers
            self._inputs = self._whole.powers.get(0, self._inputs)
        labels = plan.labels.values[0][order]
        split = plan.examples.split[0][order]
        targets = labels if self.classifies else plan.outputs.standardise(labels)
        parts = [np.flatnonzero(split == part) for part in (TRAIN, plan.examples.judging)]
        self._rows = [torch.from_numpy(rows).to(self.device) for rows in parts]
        self._targets = [torch.from_numpy(targets[rows]).to(self.device) for rows in parts]

    def _renumber(self, plan: TrainingPlan) -> Ints | slice:
        """The order of the nodes in training. The weights do not depend on it, and nor do the figures."""
        operator = plan.operator
        options = plan.options
        plain = isinstance(operator, SparseOperator) and not options.defence and not options.per_node
        if not (plain and self.device.type == "cpu" and operator.entries in _RENUMBERED):
            return slice(None)
        assert isinstance(operator, SparseOperator)
        order = by_hub(operator.matrix)
        matrix = renumbered(operator.matrix, order)
        self._product = SparseProduct(matrix, symmetric=operator.symmetric, device=self.device, dtype=torch.float32)
        return order

    def __call__(self, network: Network) -> Scores:
        """One forward pass serves training and validation."""
        assert isinstance(network, LayeredNetwork)
        outputs, loss = self._forward(network)
        return self._judge(loss, outputs.detach().index_select(0, self._rows[1]), self._targets[1])

    def losses(self, network: Callable[[], Network], scores: Scores) -> Iterator[tuple[float, Tensor]]:
        """For each step of an epoch: the share of the epoch that has passed, and the loss to descend."""
        yield 0.5, scores.loss

    def state(self) -> State:
        """All that one epoch leaves here for the next. A subclass that keeps anything must add it."""
        return {}

    def resume(self, state: State) -> None:
        """The reverse of `state`, on a new objective."""

    def _judge(self, loss: Tensor, held_out: Tensor, targets: Tensor) -> Scores:
        validation_loss = self._loss(held_out, targets)
        if not self.classifies:
            return Scores(loss, validation_loss, validation_loss.sqrt())
        return Scores(loss, validation_loss, (held_out.argmax(dim=1) == targets).float().mean())

    def _forward(self, network: LayeredNetwork) -> tuple[Tensor, Tensor]:
        """The outputs and the training loss."""
        if self._whole and self._whole.fits(network):
            outputs = self._whole(network)
        else:
            outputs = network.after_first(network.layers[0].combine(self._powers), self._propagate)
        return outputs, self._training_loss(outputs)

    def _training_loss(self, outputs: Tensor) -> Tensor:
        return self._loss(outputs.index_select(0, self._rows[0]), self._targets[0])

    def _loss(self, outputs: Tensor, targets: Tensor) -> Tensor:
        if self.classifies:
            return _class_loss(outputs, targets)
        known = ~targets.isnan()
        return ((outputs - targets.nan_to_num()) * known).square().sum() / known.sum()


class ShuffledObjective(Objective):
    """An epoch is many steps, in a random order."""

    def __init__(self, plan: TrainingPlan, device: torch.device) -> None:
        self._random = np.random.default_rng(plan.options.seed)
        self._latest: list[Tensor] = []
        """The losses of the steps since the last scoring."""
        super().__init__(plan, device)

    def state(self) -> State:
        return {"random": self._random.bit_generator.state, "latest": self._latest}

    def resume(self, state: State) -> None:
        self._random.bit_generator.state = state["random"]
        self._latest = state["latest"]
