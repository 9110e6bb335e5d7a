"""A collective robustness certificate: a bound on how many nodes a single ℓ2 perturbation can flip.

Certified radii let the attacker choose a new perturbation for each node. Here all nodes share one, as in Schuchardt et
al., "Collective Robustness Certificates". Let a ≥ 0 [sources] hold the perturbation's norm at each source, with the
budget scaled so that ‖a‖ ≤ 1. Target v can flip only if (K a)_v ≥ 1, where K is the `Influence`.

Both bounds replace that indicator by a convex function above it. Jensen's inequality, with the weights K[v, u] p_u /
z_v, then splits the sum among the sources, where p > 0 is any guess at a and z = K p. Each source is maximised
separately, under a Lagrange multiplier λ for the budget:

    parabola   flip ≤ 1 − α + α (K a)²                       gives Σ (1 − α) + max_u (Kᵀ (α z))_u / p_u
    hinge      flip ≤ 1 − α + α max(K a − t, 0) / (1 − t)    gives Σ (1 − α) + λ + Σ_u max_s (H_u(s) − λ p_u² s²)

Here s = a_u / p_u, and H_u(s) = p_u (Kᵀ (α max(s − t / z, 0) / (1 − t)))_u. The bounds are sound for all α in [0, 1], t
in [0, 1) and λ > 0. So a float32 search may propose those, and the bound is then evaluated in float64 and rounded up.
The hinge is usually tighter, because it ignores targets that move too little. Its search starts from the parabola's
solution.
"""

import math
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from lipcore.certification.robustness.influence import Influence
from lipcore.numerics.adam import Adam, Group
from lipcore.numerics.rounding import Floats, round_down, round_up

_PARABOLA_STEPS = 80
_HINGE_STEPS = 160
_MIN_GUESS = 1e-12
_MAX_KNEE = 0.98

_SEARCH_GRID = torch.tensor(np.geomspace(0.2, 10, 15), dtype=torch.float32)
_PROOF_GRID = np.concatenate([[0], np.geomspace(0.05, 200, 190)])
"""Values of s. The search scales p so that z is near 1, which puts each source's worst s within these."""

_TEMPERATURES = (1e-2, 1e-3)
"""The first and the last temperature of the softmax over s, in units of flipped nodes."""


@dataclass(frozen=True, eq=False)
class Hinge:
    """The free parameters of the hinge bound."""

    guess: Floats
    """p, [sources]"""
    alpha: Floats
    """α, [targets]"""
    knee: Floats
    """t, [targets]"""
    multiplier: float
    """λ"""


@np.errstate(over="ignore", invalid="ignore", divide="ignore")
def most_flips(influence: Influence, *, thorough: bool = True) -> int:
    """A proven upper bound on the number of targets v with (K a)_v ≥ 1, over all a with ‖a‖ ≤ 1.

    Unless `thorough`, only the parabola is tried. That is also so if its own p flips as many targets as it allows.
    """
    count = len(influence.targets)
    if not count:
        return 0
    guess, alpha = _search_parabola(influence)
    multiplier = _parabola_multiplier(influence, guess, alpha)
    bounds = [count, round_up(float((1 - alpha).sum()) + multiplier, count + 1)]
    if thorough and _flips_at(influence, guess) + 1 <= min(bounds):
        hinge = _search_hinge(influence, Hinge(guess, alpha, np.full(count, 0.5), multiplier))
        bounds.append(hinge_bound(influence, hinge))
    return math.floor(min(bound for bound in bounds if not math.isnan(bound)))


def _flips_at(influence: Influence, guess: Floats) -> int:
    """How many targets a = p / ‖p‖ flips."""
    return int(np.count_nonzero(influence.forward(guess) >= np.linalg.norm(guess)))


def _parabola_multiplier(influence: Influence, guess: Floats, alpha: Floats) -> float:
    """max_u (Kᵀ (α z))_u / p_u, rounded up."""
    moved = round_up(alpha * influence.forward(guess), 1)
    return round_up(float((influence.backward(moved[:, None])[:, 0] / guess).max()), 1)


@torch.no_grad()
def _search_parabola(influence: Influence) -> tuple[Floats, Floats]:
    """Propose p and α, by a damped power iteration on a smoothed form of the parabola bound."""
    forward, backward = influence.float32_products
    guess = torch.ones(len(influence.sources), 1)
    best = math.inf
    solution = (guess, torch.zeros(len(influence.targets), 1))
    for sharpness in np.linspace(2, 10, _PARABOLA_STEPS).tolist():
        guess = (guess / guess.norm()).clamp(min=_MIN_GUESS)
        moved = forward(guess)
        alpha = (1 + moved ** (2 * sharpness)) ** (-1 - 1 / sharpness)
        ratios = backward(alpha * moved) / guess
        bound = float((1 - alpha).sum() + ratios.max())
        if bound < best:
            best = bound
            solution = (guess, alpha)
        guess = guess * (ratios / (ratios * guess**2).sum()).nan_to_num(1).clamp(0.3, 3) ** (0.7 / sharpness)
    return solution[0][:, 0].double().numpy(), solution[1][:, 0].double().numpy().clip(0, 1)


@torch.inference_mode(False)
@torch.enable_grad()
def _search_hinge(influence: Influence, start: Hinge) -> Hinge:
    """Minimise the hinge bound with Adam. Each maximum over s is a softmax on a grid that shifts at every step."""
    forward, backward = influence.float32_products
    alpha, knee = (torch.tensor(part).float()[:, None] for part in (start.alpha, start.knee))
    moved = forward(torch.ones(len(start.guess), 1))
    guess = (backward(alpha * moved) / backward(alpha * moved**2)).nan_to_num(_MIN_GUESS, _MIN_GUESS)
    typical = float((alpha / moved).nan_to_num(0, 0).sum() / (alpha.sum() + 1e-30))
    log_guess = guess.clamp(_MIN_GUESS + 0.1 * typical).log()
    alpha_logit = alpha.logit(1e-3)
    log_multiplier = torch.tensor(start.multiplier).float().log()
    rates = [(log_guess, 0.1), (alpha_logit, 0.3), (knee, 0.02), (log_multiplier, 0.02)]
    groups = [Group([tensor.requires_grad_()]) for tensor, _ in rates]
    # The large eps keeps sources that hardly matter from drifting off the grid.
    optimiser = Adam(groups, betas=(0.8, 0.95), eps=3e-3)
    for step, temperature in enumerate(np.geomspace(*_TEMPERATURES, _HINGE_STEPS).tolist()):
        for group, (_, rate) in zip(groups, rates, strict=True):
            group.rate = rate * (1 - step / _HINGE_STEPS)
        grid = _SEARCH_GRID * (_SEARCH_GRID[1] / _SEARCH_GRID[0]) ** (step * 0.618034 % 1)
        guess = log_guess.exp()
        alpha = alpha_logit.sigmoid()
        multiplier = log_multiplier.exp()
        slopes = alpha / (1 - knee)
        terms = torch.cat([slopes * (grid - knee / forward(guess).clamp(min=1e-15)).relu(), slopes], dim=1)
        heights, final_slope = (guess * backward(terms)).split(len(grid), dim=1)
        lagrangian = _lagrangian_on_grid(grid, heights, final_slope, multiplier * guess**2)
        # The floor keeps subnormal numbers, which are very slow, out of the gradient.
        softmax = ((lagrangian - lagrangian.amax(dim=1, keepdim=True)).detach() / temperature).clamp(min=-25).exp()
        softmax /= softmax.sum(dim=1, keepdim=True)
        optimiser.zero_grad()
        ((1 - alpha).sum() + multiplier + (softmax * lagrangian).sum()).backward()
        optimiser.step()
        knee.detach().clamp_(0, _MAX_KNEE)
    solution = [part.detach()[:, 0].double().numpy() for part in (log_guess.exp(), alpha_logit.sigmoid(), knee)]
    return Hinge(solution[0], solution[1], solution[2], float(log_multiplier.detach().exp()))


def _lagrangian_on_grid(grid: Tensor, heights: Tensor, final_slope: Tensor, cost: Tensor) -> Tensor:
    """H_u(s) − cost s² on the grid, and at its maxima below and above the grid: [sources, grid + 2].

    Without those two columns, the search could lower its objective by moving a maximum off the grid.
    """
    first_slope = heights[:, :1] / grid[0]
    before = (first_slope / (2 * cost)).detach().clamp(max=grid[0])
    after = (final_slope / (2 * cost)).detach().clamp(min=grid[-1])
    last = heights[:, -1:] + final_slope * (after - grid[-1]) - cost * after**2
    return torch.cat([first_slope * before - cost * before**2, heights - cost * grid**2, last], dim=1)


def hinge_bound(influence: Influence, hinge: Hinge) -> float:
    """Evaluate the hinge bound in float64, rounded up.

    H_u is convex, so it lies under its chords between grid points, and under the line with its final slope past the
    grid. On each piece, that line minus c s² is a parabola, whose maximum has a closed form.
    """
    guess = hinge.guess
    count = len(influence.targets)
    grid = _PROOF_GRID
    if not ((guess > 0).all() and hinge.multiplier > 0):
        return math.inf
    slopes = round_up(hinge.alpha / (1 - hinge.knee), 2)[:, None]
    starts = np.maximum(round_down(hinge.knee / influence.forward(guess), 1), 0)[:, None]
    terms = np.hstack([round_up(slopes * np.maximum(grid - starts, 0), 2), slopes])
    totals = np.hstack([influence.backward(part) for part in np.array_split(terms, len(grid) // 16, axis=1)])
    totals = round_up(guess[:, None] * totals, 1)
    heights = totals[:, :-1]
    final_slope = totals[:, -1:]
    chord_slopes = round_up(np.hstack([np.maximum(np.diff(heights), 0) / np.diff(grid), final_slope]), 3)
    # From the grid point g, the value at g + d is at most height − c g² + (slope − 2 c g) d − c d².
    cost = np.maximum(round_down(hinge.multiplier * guess * guess, 2), 0)[:, None]
    net_slopes = round_up(np.maximum(chord_slopes - round_down(2 * cost * grid, 1), 0), 1)
    widths = round_up(np.append(np.diff(grid), np.inf), 1)
    peaks = round_up(heights + np.minimum(round_up(net_slopes * net_slopes, 1) / (4 * cost), net_slopes * widths), 3)
    lagrangian = np.maximum(peaks - round_down(cost * grid * grid, 2), 0).max(axis=1)
    return round_up(float((1 - hinge.alpha).sum() + hinge.multiplier + lagrangian.sum()), count + len(guess) + 3)
