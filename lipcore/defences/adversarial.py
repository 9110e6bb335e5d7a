"""Adversarial training (Madry et al., "Towards Deep Learning Models Resistant to Adversarial Attacks").

PGD runs before every step, with one ℓ2 budget for the training nodes. It starts from the last step's change, so a few
steps go a long way.
"""

import math
from typing import Any

import torch
from torch import Tensor

from lipcore.attacks.ball import Ball
from lipcore.attacks.surrogate import response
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
        self._ball = Ball("l2", plan.options.adversarial_epsilon * math.sqrt(len(self._rows[0])))
        self._change = torch.zeros(len(self._rows[0]), plan.graph.features, device=device)

    def state(self) -> State:
        return super().state() | {"change": self._change}

    def resume(self, state: State) -> None:
        super().resume(state)
        self._change = state["change"]

    def _attacked(self, network: LayeredNetwork, first: Tensor, change: Tensor) -> Tensor:
        extra = response(network.layers[0], change / self._spread, self._rows[0], len(first), self._propagate)
        return network.after_first(first + extra, self._propagate)

    def _forward(self, network: LayeredNetwork) -> tuple[Tensor, Tensor]:
        first = network.layers[0].combine(self._powers)
        fixed = network.map(Tensor.detach)
        for _ in range(_PGD_STEPS):
            loss = self._training_loss(self._attacked(fixed, first.detach(), self._change.requires_grad_()))
            (gradient,) = torch.autograd.grad(loss, self._change)
            self._change = self._ball.step(self._change.detach(), gradient, 2 / _PGD_STEPS)
        outputs = self._attacked(network, first, self._change)
        return outputs, self._training_loss(outputs)


class AdversarialTraining(Defence):
    own_options = ("adversarial_epsilon",)

    def default_strength(self, deviation: float) -> dict[str, Any]:
        return {"adversarial_epsilon": deviation / 4}

    def new_objective(self, plan: TrainingPlan, device: torch.device) -> Objective:
        return AdversarialObjective(plan, device)
