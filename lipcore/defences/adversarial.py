"""Adversarial training (Madry et al., "Towards Deep Learning Models Resistant to Adversarial Attacks").

PGD runs before every step, with one ℓ2 budget for the training nodes. It starts from the previous perturbation, so a
few steps are enough.
"""

import math
from typing import Any

import torch
from torch import Tensor

from lipcore.attacks.ball import Ball
from lipcore.attacks.surrogate import layer_response
from lipcore.defences.base import Defence, RandomisedObjective
from lipcore.models.checkpointer import State
from lipcore.networks.layered import LayeredNetwork
from lipcore.training.objectives.full_batch import Objective
from lipcore.training.setup.plan import TrainingPlan

_PGD_STEPS = 3


class AdversarialObjective(RandomisedObjective):
    def __init__(self, plan: TrainingPlan, device: torch.device) -> None:
        super().__init__(plan, device)
        assert plan.options.adversarial_epsilon is not None
        self._ball = Ball("l2", plan.options.adversarial_epsilon * math.sqrt(len(self._split_rows[0])))
        self._perturbation = torch.zeros(len(self._split_rows[0]), plan.graph.features, device=device)

    def state(self) -> State:
        return super().state() | {"change": self._perturbation}

    def resume(self, state: State) -> None:
        super().resume(state)
        self._perturbation = state["change"]

    def _attacked(self, network: LayeredNetwork, first_output: Tensor, perturbation: Tensor) -> Tensor:
        response = layer_response(
            network.layers[0], perturbation / self._spread, self._split_rows[0], len(first_output), self._propagate
        )
        return network.after_first(first_output + response, self._propagate)

    def _forward(self, network: LayeredNetwork) -> tuple[Tensor, Tensor]:
        first_output = network.layers[0].combine(self._powers)
        frozen = network.map(Tensor.detach)
        for _ in range(_PGD_STEPS):
            loss = self._training_loss(
                self._attacked(frozen, first_output.detach(), self._perturbation.requires_grad_())
            )
            (gradient,) = torch.autograd.grad(loss, self._perturbation)
            self._perturbation = self._ball.step(self._perturbation.detach(), gradient, 2 / _PGD_STEPS)
        outputs = self._attacked(network, first_output, self._perturbation)
        return outputs, self._training_loss(outputs)


class AdversarialTraining(Defence):
    own_options = ("adversarial_epsilon",)

    def default_strength(self, deviation: float) -> dict[str, Any]:
        return {"adversarial_epsilon": deviation / 4}

    def new_objective(self, plan: TrainingPlan, device: torch.device) -> Objective:
        return AdversarialObjective(plan, device)
