"""The defences that change what a training step sees."""

import math

import torch
from torch import Tensor

from lipcore.attacks.ball import Ball
from lipcore.attacks.surrogate import response
from lipcore.defences.rgcn import SMALLEST_VARIANCE, gaussian_forward
from lipcore.models.checkpointer import State
from lipcore.networks.layered import LayeredNetwork
from lipcore.training.objectives.full_batch import Objective
from lipcore.training.setup.plan import TrainingPlan

_ADVERSARIAL_STEPS = 3
_DIVERGENCE_WEIGHT = 5e-4


class _Defended(Objective):
    def __init__(self, plan: TrainingPlan, device: torch.device) -> None:
        super().__init__(plan, device)
        self._generator = torch.Generator(device).manual_seed(plan.options.seed)
        self._spread = torch.from_numpy(plan.inputs.spread).to(device, torch.float32)

    def state(self) -> State:
        return {"generator": self._generator.get_state()}

    def resume(self, state: State) -> None:
        self._generator.set_state(state["generator"].cpu())

    def _noise(self, like: Tensor) -> Tensor:
        return torch.randn(like.shape, generator=self._generator, device=self.device)


class _Adversarial(_Defended):
    """Madry et al., "Towards Deep Learning Models Resistant to Adversarial Attacks": PGD before every step, with one
    ℓ2 budget for the training nodes. It starts from the last step's change, so a few steps go a long way.
    """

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
        for _ in range(_ADVERSARIAL_STEPS):
            loss = self._training_loss(self._attacked(fixed, first.detach(), self._change.requires_grad_()))
            (gradient,) = torch.autograd.grad(loss, self._change)
            self._change = self._ball.step(self._change.detach(), gradient, 2 / _ADVERSARIAL_STEPS)
        outputs = self._attacked(network, first, self._change)
        return outputs, self._training_loss(outputs)


class _Smoothing(_Defended):
    def _forward(self, network: LayeredNetwork) -> tuple[Tensor, Tensor]:
        assert self.plan.options.smoothing_noise is not None
        deviation = self.plan.options.smoothing_noise / self._spread
        outputs = network(torch.addcmul(self._inputs, self._noise(self._inputs), deviation), self._propagate)
        return outputs, self._training_loss(outputs)


class _Gaussian(_Defended):
    def _forward(self, network: LayeredNetwork) -> tuple[Tensor, Tensor]:
        states = gaussian_forward(network, self._inputs, self._product)
        sample = states.mean + self._noise(states.mean) * (states.variance + SMALLEST_VARIANCE).sqrt()
        return states.mean, self._training_loss(sample) + _DIVERGENCE_WEIGHT * states.divergence / len(self._rows[0])


DEFENCE_OBJECTIVES: dict[str, type[Objective]] = {
    "adversarial": _Adversarial,
    "smoothing": _Smoothing,
    "rgcn": _Gaussian,
}
