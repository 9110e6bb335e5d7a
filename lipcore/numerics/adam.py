"""PyTorch's Adam kernel, without `torch.optim.Optimizer`. The first use of that class imports the compiler, which
doubles the time that a job's process takes to start.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import torch
from torch import Tensor
from torch.optim.adam import adam

Moments = dict[int, tuple[Tensor, Tensor, Tensor]]
"""For each parameter's index: the first moment, the second moment and the step count."""


@dataclass
class Group:
    """A parameter group, as in `torch.optim`. `rate` is the learning rate."""

    parameters: Sequence[Tensor]
    rate: float | Tensor = 0.0
    weight_decay: float = 0.0
    maximise: bool = False


class Adam:
    def __init__(self, groups: Sequence[Group], *, betas: tuple[float, float], eps: float = 1e-8) -> None:
        self.groups = groups
        self._betas = betas
        self._eps = eps
        self.moments: list[Moments] = [{} for _ in groups]
        """All that a checkpoint has to keep."""

    def zero_grad(self) -> None:
        for group in self.groups:
            for parameter in group.parameters:
                parameter.grad = None

    @torch.no_grad()
    def step(self) -> None:
        """A parameter with no gradient stays as it is, and so do its moments."""
        for group, moments in zip(self.groups, self.moments, strict=True):
            rows = []
            for position, parameter in enumerate(group.parameters):
                if parameter.grad is not None:
                    if position not in moments:
                        count = torch.zeros((), dtype=torch.float32, device=parameter.device)
                        moments[position] = torch.zeros_like(parameter), torch.zeros_like(parameter), count
                    rows.append((parameter, parameter.grad, *moments[position]))
            if rows:
                parameters, gradients, means, squares, counts = map(list, zip(*rows, strict=True))
                adam(
                    parameters,
                    gradients,
                    means,
                    squares,
                    [],
                    counts,
                    fused=True,
                    amsgrad=False,
                    beta1=self._betas[0],
                    beta2=self._betas[1],
                    lr=group.rate,
                    weight_decay=group.weight_decay,
                    eps=self._eps,
                    maximize=group.maximise,
                )
