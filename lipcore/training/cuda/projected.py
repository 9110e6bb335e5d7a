"""`ProjectedWeights` whose step runs in the kernels of projection.cu, without synchronising with the host."""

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

_MAX_OUTPUTS = 32
_MAX_SIDE = 64
_SLOTS = 9
"""These three must match the constants in projection.cu."""

_MAX_WIDTH = 512
"""A wider layer is too much work for one thread block."""


def projected_weights(plan: TrainingPlan, hyperparameters: Hyperparameters, device: torch.device) -> ProjectedWeights:
    """Uses the CUDA kernels if they are enabled and the layers are small enough for them."""
    inputs = plan.examples.layout.columns
    small = plan.labels.outputs <= _MAX_OUTPUTS and max(inputs, *hyperparameters.hidden, 0) <= _MAX_WIDTH
    if kernels_enabled() and small and all(min(width, inputs) <= _MAX_SIDE for width in hyperparameters.hidden):
        launch = kernels.load_kernels(SOURCE, device)
        if launch is not None:
            return CudaProjectedWeights(plan, hyperparameters, device, launch)
    return ProjectedWeights(plan, hyperparameters, device)


class CudaProjectedWeights(ProjectedWeights):
    capturable = True

    def __init__(
        self, plan: TrainingPlan, hyperparameters: Hyperparameters, device: torch.device, launch: kernels.Launch
    ) -> None:
        super().__init__(plan, hyperparameters, device)
        widths = [self.shapes[0][1], *(outputs for outputs, _ in self.shapes)]
        layers = len(self.shapes)
        sizes = [layers, len(self.hops), max(widths), DFB_ITERATIONS, self._signed, *widths]
        settings = [math.inf, NEAR_LIMIT, DFB_TOLERANCE, dfb.ALPHA, *self._coefficients]
        settings += [*self._input_factor.diagonal(), *self._output_factor.diagonal()]
        self._settings = torch.tensor(settings, dtype=torch.float64, device=device)
        workspace = self._settings.new_zeros(1 + (_SLOTS + 2 * layers) * max(widths) ** 2)
        self._kernel_arguments = (
            self.flat,
            workspace,
            self._settings,
            torch.tensor(sizes, dtype=torch.int32, device=device),
        )
        self._duals = self._settings.new_zeros(layers, widths[-1], widths[0])
        self._launch = launch
        self._status = torch.ones(2, device=device)
        """The kernels write the last layer's factor and the current bound here."""

    @property
    def duals(self) -> list[Array]:
        """In the format of `ProjectedWeights`, so that either class can resume the other's checkpoint."""
        return list(self._duals.cpu().numpy().copy())

    @duals.setter
    def duals(self, values: list[Array]) -> None:
        self._duals.copy_(torch.from_numpy(np.stack(values)))

    def _update_envelope(self, flat: Array) -> None:
        super()._update_envelope(flat)
        self._settings[0] = math.inf if self.limit is None else self.limit
        self._launch("measure", *self._kernel_arguments, self._status)

    def _last_factor(self) -> Tensor | None:
        return None if self.limit is None else self._status[0]

    def bound(self) -> float:
        return min(float(self._status[1]), self.limit or math.inf)

    def bound_on_device(self) -> Tensor:
        return self._status[1]

    @torch.no_grad()
    def step(self, optimiser: Adam) -> None:
        if self.limit is not None:
            self._launch("remove_outward_gradient", *self._kernel_arguments, self.flat.grad)
        self._optimiser_step(optimiser)
        self._launch("project", *self._kernel_arguments, self._status, self._duals)
