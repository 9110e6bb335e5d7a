"""The full-batch objective of `adversarial_epsilon`: the mean of the clean loss and the loss under attack.

    loss = ½ L(X) + ½ L(X + Δ)        Δ maximises L, with ‖Δ‖ ≤ ε √n on the n training nodes

Δ is [n, columns], in `input_scale` units. It is kept between epochs, and takes one step of projected gradient ascent
from the backward pass that also trains the weights.

The validation loss has the same two halves, or early stopping would keep the epoch that is best with no attack. The
validation nodes are attacked in a pass of their own, so that their labels never reach the weights.
"""

import math
from collections.abc import Callable, Iterator
from dataclasses import replace

import torch
from torch import Tensor

from lipcore.attacks.ball import Ball
from lipcore.attacks.surrogate import layer_response
from lipcore.models.checkpointer import State
from lipcore.networks.base import Network
from lipcore.networks.layered import Layer, LayeredNetwork
from lipcore.training.objectives.full_batch import TRAINING_PART, VALIDATION_PART, Objective, Scores
from lipcore.training.setup.plan import TrainingPlan

_STEP_SIZE = 0.5
"""As a fraction of the budget."""

_FIRST_STEPS = 5
"""The steps before the first epoch, so that a model from `init` is not scored against a weaker attack."""


class AdversarialTermObjective(Objective):
    def __init__(self, plan: TrainingPlan, device: torch.device) -> None:
        super().__init__(plan, device)
        epsilon = plan.options.adversarial_epsilon
        assert epsilon is not None
        self._balls = [Ball("l2", epsilon * math.sqrt(len(rows))) for rows in self._split_rows]
        self._to_training_units = torch.from_numpy(~plan.trusted / plan.inputs.spread).to(device, torch.float32)
        self._perturbations: list[Tensor] = []
        """Of the training nodes, and of the validation nodes."""

    def state(self) -> State:
        return {"perturbations": [perturbation.detach() for perturbation in self._perturbations]}

    def resume(self, state: State) -> None:
        self._perturbations = state["perturbations"]

    def __call__(self, network: Network) -> Scores:
        assert isinstance(network, LayeredNetwork)
        frozen = network.map(Tensor.detach)
        first_output = network.layers[0].combine(self._powers)
        if not self._perturbations:
            self._perturbations = [first_output.new_zeros(len(rows), network.inputs) for rows in self._split_rows]
            for part in (TRAINING_PART, VALIDATION_PART) * _FIRST_STEPS:
                self._attack(frozen, first_output.detach(), part)
        validation_loss = self._attack(frozen, first_output.detach(), VALIDATION_PART)
        clean = super().__call__(network)
        return replace(
            clean,
            loss=(clean.loss + self._attacked_loss(network, first_output, TRAINING_PART)) / 2,
            validation_loss=(clean.validation_loss + validation_loss) / 2,
        )

    def losses(self, network: Callable[[], Network], scores: Scores) -> Iterator[tuple[float, Tensor]]:
        yield from super().losses(network, scores)
        self._ascend(TRAINING_PART)

    def _attacked_loss(self, network: LayeredNetwork, first_output: Tensor, part: int) -> Tensor:
        """Its backward pass leaves a gradient on that part's perturbation."""
        rows = self._split_rows[part]
        self._perturbations[part] = self._perturbations[part].detach().requires_grad_()
        first = network.layers[0]
        in_users_units = Layer({hop: w * self._to_training_units for hop, w in first.weights.items()}, first.bias)
        response = layer_response(in_users_units, self._perturbations[part], rows, len(first_output), self._propagate)
        outputs = network.after_first(first_output + response, self._propagate)
        return self._loss(outputs.index_select(0, rows), self._split_targets[part])

    def _ascend(self, part: int) -> None:
        perturbation = self._perturbations[part]
        assert perturbation.grad is not None
        self._perturbations[part] = self._balls[part].step(perturbation.detach(), perturbation.grad, _STEP_SIZE)

    def _attack(self, frozen: LayeredNetwork, first_output: Tensor, part: int) -> Tensor:
        """Takes one step against fixed weights, and returns the loss before it."""
        loss = self._attacked_loss(frozen, first_output, part)
        torch.autograd.backward(loss)
        self._ascend(part)
        return loss.detach()
