"""LP-GNN: Tiezzi et al., "Graph Neural Networks: A Constraint-Based Formulation".

The states x are free variables, with a multiplier λ for each node and dimension. Training seeks a saddle point of

    weight · loss(readout(F(x))) + mean of λ · G(x − F(x))

by descent in the weights and the states, and ascent in λ. Nothing is unrolled, so memory does not grow with the depth.

The weights move many times between two visits to a mini-batch. So a visit first carries the states along, by a few
steps of x ← F(x) + c outside autograd, where c is the sum of the descent steps that x has taken.
"""

from collections.abc import Callable, Iterator
from typing import Self

import torch
from torch import Tensor

from lipcore.models.checkpointer import State
from lipcore.networks.base import Network
from lipcore.networks.equilibrium import EquilibriumNetwork
from lipcore.numerics.adam import Adam, Group
from lipcore.training.objectives.full_batch import Scores
from lipcore.training.objectives.mini_batches import MiniBatch
from lipcore.training.objectives.unrolled import UnrolledObjective
from lipcore.training.setup.plan import TrainingPlan

EPSILON = 1e-3

CONSTRAINT_FUNCTIONS: dict[str, Callable[[Tensor], Tensor]] = {
    "lin": lambda t: t,
    "lin-eps": lambda t: t.clamp(min=EPSILON) - (-t).clamp(min=EPSILON),
    "abs": torch.abs,
    "abs-eps": lambda t: (t.abs() - EPSILON).relu(),
    "squared": torch.square,
}

_LOSS_WEIGHT = 3.0
_MULTIPLIER_RATE = 0.03
_CARRYING_STEPS = 2


class FreeStates:
    """The variables of one block, by layer."""

    def __init__(self, states: list[Tensor], multipliers: list[Tensor], offsets: list[Tensor], rate: float) -> None:
        self.states, self.multipliers = ([one.requires_grad_() for one in part] for part in (states, multipliers))
        self.offsets = offsets
        groups = [Group(self.states, rate), Group(self.multipliers, _MULTIPLIER_RATE, maximise=True)]
        self._optimiser = Adam(groups, betas=(0.5, 0.99), eps=1e-12)

    @classmethod
    def at_zero(cls, network: EquilibriumNetwork, block: MiniBatch, rate: float) -> Self:
        states, multipliers, offsets = ([layer.zeros(block.inputs) for layer in network.states] for _ in range(3))
        return cls(states, multipliers, offsets, rate)

    @classmethod
    def of(cls, state: State, rate: float) -> Self:
        free = cls(state["states"], state["multipliers"], state["offsets"], rate)
        free._optimiser.moments = state["moments"]
        return free

    def state(self) -> State:
        variables = {"states": self.states, "multipliers": self.multipliers, "offsets": self.offsets}
        return {**variables, "moments": self._optimiser.moments}

    @property
    def tensors(self) -> list[Tensor]:
        moments = [tensor for group in self._optimiser.moments for one in group.values() for tensor in one]
        return [*self.states, *self.multipliers, *self.offsets, *moments]

    @torch.no_grad()
    def step(self) -> None:
        before = [states.clone() for states in self.states]
        self._optimiser.step()
        self._optimiser.zero_grad()
        for offset, states, earlier in zip(self.offsets, self.states, before, strict=True):
            offset += states - earlier


class LagrangianObjective(UnrolledObjective):
    def _hold_data(self, plan: TrainingPlan) -> None:
        super()._hold_data(plan)
        self.variables: dict[MiniBatch, FreeStates] = {}
        self._rate = plan.options.state_learning_rate or 0

    def state(self) -> State:
        visited = {at: self.variables[one].state() for at, one in enumerate(self._training) if one in self.variables}
        return super().state() | {"variables": visited}

    def resume(self, state: State) -> None:
        super().resume(state)
        self.variables = {self._training[at]: FreeStates.of(one, self._rate) for at, one in state["variables"].items()}

    @property
    def held(self) -> list[Tensor]:
        return [tensor for free in self.variables.values() for tensor in free.tensors]

    def losses(self, network: Callable[[], Network], scores: Scores) -> Iterator[tuple[float, Tensor]]:
        measure = CONSTRAINT_FUNCTIONS[self.plan.options.constraint_function or ""]
        for passed, block in self._shuffled():
            present = network()
            assert isinstance(present, EquilibriumNetwork)
            if block not in self.variables:
                self.variables[block] = FreeStates.at_zero(present, block, self._rate)
            free = self.variables[block]
            signal = block.inputs
            terms = []
            for position, layer in enumerate(present.states):
                transition = layer.transition(signal, block.device_graph.message_passing)
                states = free.states[position]
                with torch.no_grad():
                    for _ in range(_CARRYING_STEPS):
                        states.copy_(transition(states) + free.offsets[position])
                signal = transition(states)
                terms.append((free.multipliers[position] * measure(states - signal)).mean())
            loss = self._batch_loss(self.scored(present, block, present.read(signal)), block)
            yield passed, _LOSS_WEIGHT * loss + sum(terms)
            free.step()
