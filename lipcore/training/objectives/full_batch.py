"""The full-batch objective, which is also the base class of all others: the loss and the validation metrics.

Networks here are in training units: inputs and regression targets are standardised, and M is divided by the plan's
`operator_gain`.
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

TRAINING_PART = 0
VALIDATION_PART = 1
"""The positions of the two sets in an objective's lists."""

_LOGIT_SCALE = 1.8
"""The inverse temperature of the loss. Under a tight bound, the logits are too small for a plain softmax."""

_REORDERED_ENTRIES = range(100_000, 5_000_000)
"""The numbers of non-zeros in M for which the nodes are reordered for cache locality.

A smaller graph fits in the cache anyway, and for a larger one the gain is not worth a copy.
"""

_HUBER_WIDTH = 0.3
"""In standard deviations of the target."""

_GCE_EXPONENT = 0.7
_CROSS_ENTROPY_WEIGHT = 0.05


def _classification_loss(logits: Tensor, classes: Tensor) -> Tensor:
    """Generalised cross-entropy, (1 − p^q) / q, mixed with a little cross-entropy. `logits` is [nodes, classes].

    See Zhang and Sabuncu, "Generalized Cross Entropy Loss for Training Deep Neural Networks with Noisy Labels".
    Cross-entropy spends a model's limited Lipschitz constant on nodes that it cannot get right. This loss saturates for
    them, and the cross-entropy term keeps a class that starts badly from being abandoned.
    """
    # Classes go on the first axis: a softmax over a short last axis does not vectorise.
    log_probability = (_LOGIT_SCALE * logits.T.contiguous()).log_softmax(dim=0).gather(0, classes[None])
    generalised = (1 - (_GCE_EXPONENT * log_probability).exp().mean()) / _GCE_EXPONENT
    return (1 - _CROSS_ENTROPY_WEIGHT) * generalised - _CROSS_ENTROPY_WEIGHT * log_probability.mean()


def _mean_error(outputs: Tensor, targets: Tensor, penalty: Callable[[Tensor], Tensor]) -> Tensor:
    """The mean penalty over the targets that are not NaN."""
    known = ~targets.isnan()
    return penalty((outputs - targets.nan_to_num()) * known).sum() / known.sum()


def _huber(errors: Tensor) -> Tensor:
    """It grows only linearly, so that a sudden change which nothing foretold does not blur every other forecast."""
    return torch.nn.functional.smooth_l1_loss(errors, torch.zeros_like(errors), reduction="none", beta=_HUBER_WIDTH)


@dataclass(frozen=True)
class Scores:
    loss: Tensor
    """The training loss, attached to the autograd graph."""
    validation_loss: Tensor
    validation_score: Tensor
    """Accuracy, or the RMSE of the standardised targets."""


class Objective:
    """Holds one graph on the device. The input X is fixed, so the first layer's M^k X is computed only once."""

    def __init__(self, plan: TrainingPlan, device: torch.device) -> None:
        self.plan = plan
        self.device = device
        self.classifies = plan.labels.classes is not None
        self._product = plan.operator.product(device, torch.float32)
        self._prepare_data(plan)

    @property
    def _propagate(self) -> Propagate:
        gain = self.plan.operator_gain
        return self._product if gain == 1 else lambda signal: self._product(signal / gain)

    def _prepare_data(self, plan: TrainingPlan) -> None:
        order = self._reorder_nodes(plan)
        self._inputs = torch.from_numpy(plan.standard_inputs(np.arange(1))[0][order]).to(self.device)
        self._powers = propagate_hops(self._inputs, plan.options.layer_hops, self._propagate)
        self._fused = None
        if isinstance(self._product, SparseProduct) and max(self._powers) == 1:
            self._fused = FusedPass(self._product, self._powers, plan.operator_gain)
            self._powers = self._fused.powers
            self._inputs = self._fused.powers.get(0, self._inputs)
        labels = plan.labels.values[0][order]
        split = plan.examples.split[0][order]
        targets = labels if self.classifies else plan.outputs.standardise(labels)
        parts = [np.flatnonzero(split == part) for part in (TRAIN, plan.examples.judging)]
        # Both lists hold the training set and then the validation set.
        self._split_rows = [torch.from_numpy(rows).to(self.device) for rows in parts]
        self._split_targets = [torch.from_numpy(targets[rows]).to(self.device) for rows in parts]

    def _reorder_nodes(self, plan: TrainingPlan) -> Ints | slice:
        """Reorders M for cache locality if that pays, and returns the node order. It changes only the rounding."""
        operator = plan.operator
        options = plan.options
        reorderable = isinstance(operator, SparseOperator) and not options.defence and not options.per_node
        if not (reorderable and self.device.type == "cpu" and operator.entries in _REORDERED_ENTRIES):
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
        return self._scores(loss, outputs.detach().index_select(0, self._split_rows[1]), self._split_targets[1])

    def losses(self, network: Callable[[], Network], scores: Scores) -> Iterator[tuple[float, Tensor]]:
        """Yields each optimiser step of an epoch: the fraction of the epoch that has passed, and the loss."""
        yield 0.5, scores.loss

    def state(self) -> State:
        """What a checkpoint must hold. A subclass that keeps anything between epochs must add it."""
        return {}

    def resume(self, state: State) -> None:
        """Restores `state()` on a new objective."""

    def _scores(self, loss: Tensor, validation_outputs: Tensor, targets: Tensor) -> Scores:
        return Scores(loss, self._loss(validation_outputs, targets), self._score(validation_outputs, targets))

    def _score(self, outputs: Tensor, targets: Tensor) -> Tensor:
        if self.classifies:
            return (outputs.argmax(dim=1) == targets).float().mean()
        return _mean_error(outputs, targets, torch.square).sqrt()

    def _forward(self, network: LayeredNetwork) -> tuple[Tensor, Tensor]:
        """The outputs and the training loss."""
        outputs = self._outputs(network)
        return outputs, self._training_loss(outputs)

    def _outputs(self, network: LayeredNetwork) -> Tensor:
        if self._fused and self._fused.supports(network):
            return self._fused(network)
        return network.after_first(network.layers[0].combine(self._powers), self._propagate)

    def _training_loss(self, outputs: Tensor) -> Tensor:
        return self._loss(outputs.index_select(0, self._split_rows[0]), self._split_targets[0])

    def _loss(self, outputs: Tensor, targets: Tensor) -> Tensor:
        if self.classifies:
            return _classification_loss(outputs, targets)
        return _mean_error(outputs, targets, _huber if self.plan.options.task == "forecast" else torch.square)


class ShuffledObjective(Objective):
    """The base of the objectives whose epoch is a series of mini-batches in random order."""

    def __init__(self, plan: TrainingPlan, device: torch.device) -> None:
        self._random = np.random.default_rng(plan.options.seed)
        self._batch_losses: list[Tensor] = []
        """The training losses since the last validation."""
        super().__init__(plan, device)

    def state(self) -> State:
        return {"random": self._random.bit_generator.state, "latest": self._batch_losses}

    def resume(self, state: State) -> None:
        self._random.bit_generator.state = state["random"]
        self._batch_losses = state["latest"]
