"""A defence is a layered architecture with some parts replaced: its objective, its weights or its forward pass."""

import math
from collections.abc import Mapping
from typing import Any, ClassVar

import torch
from torch import Tensor

from lipcore.architectures.layered import Layered
from lipcore.attacks.plan import AttackPlan
from lipcore.errors import InputError, show
from lipcore.models.checkpointer import State
from lipcore.models.tensor_reader import TensorReader
from lipcore.networks.layered import LayeredNetwork
from lipcore.options.training import Options
from lipcore.training.constraints.base import LayeredWeights
from lipcore.training.objectives.full_batch import Objective
from lipcore.training.setup.hyperparameters import Hyperparameters
from lipcore.training.setup.plan import TrainingPlan


class Defence(Layered):
    """The hops and self-loops stay those of the model's `architecture`."""

    requires: ClassVar[Mapping[str, tuple[object, ...]]] = {}
    """The options that it restricts, each with its allowed values."""
    only_classifies: ClassVar[bool] = False

    @property
    def changes_inference(self) -> bool:
        """Whether the defence also acts at inference, and not only in training."""
        return not self.exports_to_pyg

    def default_strength(self, deviation: float) -> dict[str, Any]:
        """Defaults for `own_options`, given a typical feature's standard deviation in `input_scale` units."""
        return {}

    def allowed_options(self, options: Options) -> Mapping[str, tuple[object, ...]]:
        return self.requires

    def check_options(self, options: Options) -> None:
        if options.trusted_features:
            raise InputError(
                f'defence "{options.defence}" cannot be trained with trusted_features. Leave one of them out.'
            )
        super().check_options(options)

    def refusal(self, options: Options, name: str, value: object) -> str:
        return f'defence "{options.defence}" cannot be trained with {name} {show(value)}. Leave it out.'

    def load_network(self, tensors: TensorReader, options: Options) -> LayeredNetwork:
        for name in self.own_options:
            if getattr(options, name) is None:
                raise ValueError(f"its options lack {name}")
        return super().load_network(tensors, options)

    def attack_basis(self, plan: AttackPlan) -> Tensor | None:
        return None if self.changes_inference else super().attack_basis(plan)


class RandomisedObjective(Objective):
    """A full-batch objective with a random generator whose state is kept in checkpoints."""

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


class FreeWeights(LayeredWeights):
    """Unconstrained weights."""

    def __init__(self, plan: TrainingPlan, hyperparameters: Hyperparameters, device: torch.device) -> None:
        super().__init__(plan, hyperparameters, device)
        matrices = [self.glorot(len(self.hops), *shape) for shape in self.shapes]
        matrices[0][:, :, torch.from_numpy(self.dead)] = 0
        self._matrices = [matrix.to(device).requires_grad_() for matrix in matrices]

    def decayed(self) -> list[Tensor]:
        return self._matrices

    def load_matrices(self, matrices: list[Tensor]) -> None:
        for parameter, matrix in zip(self._matrices, matrices, strict=True):
            parameter.copy_(matrix)

    def constrain(self, limit: float | None) -> None:
        self.limit = limit

    def matrices(self) -> list[Tensor]:
        return self._matrices

    def bound(self) -> float:
        return math.inf
