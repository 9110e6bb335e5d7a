"""Fixed-point iteration, and implicit differentiation through its result."""

from collections.abc import Callable
from dataclasses import dataclass

import torch
from torch import Tensor

Transition = Callable[[Tensor], Tensor]

DAMPING = 0.7
"""The share of each step that is taken where F may not be a contraction. It stills most oscillations."""


@dataclass(frozen=True, eq=False)
class Solution:
    states: Tensor
    """F of the last iterate."""
    residual: float
    """‖F(x) − x‖ at the last iterate, over all nodes."""
    steps: int
    converged: bool


def iterate(
    transition: Transition, start: Tensor, *, steps: int, share: float, absolute: float = 0, relative: float = 0
) -> Solution:
    """x ← x + share · (F(x) − x), until the residual is at most `absolute` plus `relative` times ‖F(x)‖."""
    states = start
    step = 0
    while True:
        image = transition(states)
        step = step + 1
        sizes = [torch.linalg.vector_norm(one.detach()) for one in (image - states, image)]
        residual, size = torch.stack(sizes).tolist()
        converged = residual <= absolute + relative * size
        if converged or step >= steps or residual != residual:
            return Solution(image, residual, step, converged)
        states = image if share == 1 else torch.lerp(states, image, share)


def with_implicit_gradient(
    transition: Transition, states: Tensor, *, steps: int, share: float, tolerance: float
) -> Tensor:
    """F at its fixed point `states`. A gradient g there becomes the y with y = g + Jᵀ y before it goes on through F."""
    result = transition(states)
    point = states.detach().requires_grad_()
    image = transition(point)

    def solve_back(gradient: Tensor) -> Tensor:
        def step(guess: Tensor) -> Tensor:
            return gradient + torch.autograd.grad(image, point, guess, retain_graph=True)[0]

        return iterate(step, gradient, steps=steps, share=share, relative=tolerance).states

    result.register_hook(solve_back)
    return result
