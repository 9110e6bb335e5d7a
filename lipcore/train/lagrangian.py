"""LP-GNN: Tiezzi et al., "Graph Neural Networks: A Constraint-Based Formulation".

The states x are free variables, with a multiplier λ for each node and dimension. Training seeks a saddle point of

    weight · loss(readout(F(x))) + mean of λ · G(x − F(x))

by descent in the weights and the states, and ascent in λ. Nothing is unrolled, so memory does not grow with the depth.

The weights move many times between two visits to a mini-batch. So a visit first carries the states along, by a few
steps of x ← F(x) + c outside autograd, where c is the sum of the descent steps that x has taken.
"""

from collections.abc import Callable, Iterator

import torch
from torch import Tensor

from lipcore.models.equilibrium import Equilibrium
from lipcore.models.wiring import AnyNetwork
from lipcore.train.blocks import Block, BlockObjective
from lipcore.train.objective import Scores
from lipcore.train.plan import Plan

EPSILON = 1e-3

CONSTRAINT_FUNCTIONS: dict[str, Callable[[Tensor], Tensor]] = {
    "lin": lambda t: t,
    "lin-eps": lambda t: t.clamp(min=EPSILON) - (-t).clamp(min=EPSILON),
    "abs": torch.abs,
    "abs-eps": lambda t: (t.abs() - EPSILON).relu(),
    "squared": torch.square,
}

_LOSS_WEIGHT, _MULTIPLIER_RATE, _CARRYING_STEPS = 3.0, 0.03, 2


class FreeStates:
    """The variables of one block, by layer. All start at zero."""

    def __init__(self, network: Equilibrium, block: Block, rate: float) -> None:
        self.states, self.multipliers, self.offsets = (
            [layer.zeros(block.inputs).requires_grad_(learned) for layer in network.states]
            for learned in (True, True, False)
        )
        groups = [
            {"params": self.states, "lr": rate},
            {"params": self.multipliers, "lr": _MULTIPLIER_RATE, "maximize": True},
        ]
        self._optimiser = torch.optim.Adam(groups, betas=(0.5, 0.99), eps=1e-12, fused=True)

    @property
    def tensors(self) -> list[Tensor]:
        moments = [tensor for state in self._optimiser.state.values() for tensor in state.values()]
        return [*self.states, *self.multipliers, *self.offsets, *moments]

    @torch.no_grad()
    def step(self) -> None:
        before = [states.clone() for states in self.states]
        self._optimiser.step()
        self._optimiser.zero_grad()
        for offset, states, earlier in zip(self.offsets, self.states, before, strict=True):
            offset += states - earlier


class LagrangianObjective(BlockObjective):
    def _hold_data(self, plan: Plan) -> None:
        super()._hold_data(plan)
        self.variables: dict[Block, FreeStates] = {}

    @property
    def held(self) -> list[Tensor]:
        return [tensor for free in self.variables.values() for tensor in free.tensors]

    def losses(self, network: Callable[[], AnyNetwork], scores: Scores) -> Iterator[tuple[float, Tensor]]:
        options = self.plan.options
        measure = CONSTRAINT_FUNCTIONS[options.constraint_function or ""]
        for passed, block in self._shuffled():
            present = network()
            assert isinstance(present, Equilibrium)
            if block not in self.variables:
                self.variables[block] = FreeStates(present, block, options.state_learning_rate or 0)
            free, signal, terms = self.variables[block], block.inputs, []
            for position, layer in enumerate(present.states):
                transition, states = layer.transition(signal, block.wiring.links), free.states[position]
                with torch.no_grad():
                    for _ in range(_CARRYING_STEPS):
                        states.copy_(transition(states) + free.offsets[position])
                signal = transition(states)
                terms.append((free.multipliers[position] * measure(states - signal)).mean())
            loss = self._batch_loss(self.scored(present, block, present.read(signal)), block)
            yield passed, _LOSS_WEIGHT * loss + sum(terms)
            free.step()
