"""`ProjectedWeights` whose step runs in the kernels of projection.cu, and never waits for the host."""

import math
from pathlib import Path

import numpy as np
import torch
from torch import Tensor

from lipcore.graph.arrays import Array
from lipcore.numerics.adam import Adam
from lipcore.training.constraints import dfb
from lipcore.training.constraints.projected import DFB_ITERATIONS, DFB_TOLERANCE, NEAR_LIMIT, ProjectedWeights
from lipcore.training.cuda import kernels, kernels_enabled
from lipcore.training.setup.hyperparameters import Hyperparameters
from lipcore.training.setup.plan import TrainingPlan

SOURCE = Path(__file__).with_name("projection.cu")

_MOST_OUTPUTS = 32
_MOST_SIDE = 64
_SLOTS = 9
"""As in that file."""

_WIDEST = 512
"""Past this, one block of threads has too much to do."""


def projected_weights(plan: TrainingPlan, hyperparameters: Hyperparameters, device: torch.device) -> ProjectedWeights:
    """`ProjectedOnDevice` if the kernels are enabled and the layers are small enough. Otherwise `ProjectedWeights`."""
    inputs = plan.examples.layout.columns
    small = plan.labels.outputs <= _MOST_OUTPUTS and max(inputs, *hyperparameters.hidden, 0) <= _WIDEST
    if kernels_enabled() and small and all(min(width, inputs) <= _MOST_SIDE for width in hyperparameters.hidden):
        launch = kernels.kernels_of(SOURCE, device)
        if launch is not None:
            return ProjectedOnDevice(plan, hyperparameters, device, launch)
    return ProjectedWeights(plan, hyperparameters, device)


class ProjectedOnDevice(ProjectedWeights):
    capturable = True

    def __init__(
        self, plan: TrainingPlan, hyperparameters: Hyperparameters, device: torch.device, launch: kernels.Launch
    ) -> None:
        super().__init__(plan, hyperparameters, device)
        widths = [self.shapes[0][1], *(outputs for outputs, _ in self.shapes)]
        layers = len(self.shapes)
        sizes = [layers, len(self.hops), max(widths), DFB_ITERATIONS, self._signed, *widths]
        settings = [math.inf, NEAR_LIMIT, DFB_TOLERANCE, dfb.ALPHA, *self._coefficients]
        settings += [*self._into.diagonal(), *self._out_of.diagonal()]
        self._settings = torch.tensor(settings, dtype=torch.float64, device=device)
        work = self._settings.new_zeros(1 + (_SLOTS + 2 * layers) * max(widths) ** 2)
        self._state = self.flat, work, self._settings, torch.tensor(sizes, dtype=torch.int32, device=device)
        self._duals = self._settings.new_zeros(layers, widths[-1], widths[0])
        self._launch = launch
        self._gauges = torch.ones(2, device=device)

    @property
    def duals(self) -> list[Array]:
        """As the host keeps them, so that a checkpoint fits both."""
        return list(self._duals.cpu().numpy().copy())

    @duals.setter
    def duals(self, values: list[Array]) -> None:
        self._duals.copy_(torch.from_numpy(np.stack(values)))

    def _measure(self, flat: Array) -> None:
        super()._measure(flat)
        self._settings[0] = math.inf if self.limit is None else self.limit
        self._launch("measure", *self._state, self._gauges)

    def _last_factor(self) -> Tensor | None:
        return None if self.limit is None else self._gauges[0]

    def bound(self) -> float:
        return min(float(self._gauges[1]), self.limit or math.inf)

    def gauge(self) -> Tensor:
        return self._gauges[1]

    @torch.no_grad()
    def step(self, optimiser: Adam) -> None:
        if self.limit is not None:
            self._launch("turn", *self._state, self.flat.grad)
        self._descend(optimiser)
        self._launch("project", *self._state, self._gauges, self._duals)
