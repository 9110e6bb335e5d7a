"""How many targets can one ℓ2 budget flip at once?

Let a ≥ 0 hold the size of the change at each source, with ‖a‖ ≤ 1. Target v flips only if (K a)_v ≥ 1. Both bounds
below replace that step by something larger, split it among the sources by Jensen's inequality with the shares
K[v, u] p_u / z_v, where p > 0 is any guess at a and z = K p, and then let each source do its worst alone.

    parabola   step ≤ 1 − α + α (K a)²                       gives Σ (1 − α) + max_u (Kᵀ (α z))_u / p_u
    hinge      step ≤ 1 − α + α max(K a − t, 0) / (1 − t)    gives Σ (1 − α) + λ + Σ_u max_s (H_u(s) − λ p_u² s²)

with H_u(s) = p_u (Kᵀ (α max(s − t / z, 0) / (1 − t)))_u. Each holds for all α in [0, 1], t in [0, 1) and λ > 0. A
search in float32 proposes those, and the bound is then evaluated in float64 and rounded up. The parabola gives credit
for every push, however short it falls. The hinge does not, so it is tighter; the parabola's answer starts its search.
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
_SMALLEST_GUESS = 1e-12
_LARGEST_KNEE = 0.98

_SEARCH_GRID = torch.tensor(np.geomspace(0.2, 10, 15), dtype=torch.float32)
_PROOF_GRID = np.concatenate([[0], np.geomspace(0.05, 200, 190)])
"""Values of s. The search scales p so that z is near 1, which puts each source's worst s within these."""

_SOFTNESS = (1e-2, 1e-3)
"""In flips: the first and the last temperature of the softened maximum over s."""


@dataclass(frozen=True, eq=False)
class Hinge:
    guess: Floats
    """p, per source"""
    trust: Floats
    """α, per target"""
    knee: Floats
    """t, per target"""
    price: float
    """λ"""


@np.errstate(over="ignore", invalid="ignore", divide="ignore")
def most_flips(influence: Influence, *, thorough: bool = True) -> int:
    """A proven upper bound on the number of targets v with (K a)_v ≥ 1, over all a with ‖a‖ ≤ 1.

    Unless `thorough`, only the parabola is tried.
    """
    count = len(influence.targets)
    if not count:
        return 0
    guess, trust = _search_parabola(influence)
    price = _parabola_price(influence, guess, trust)
    bounds = [count, round_up(float((1 - trust).sum()) + price, count + 1)]
    if thorough:
        hinge = _search_hinge(influence, Hinge(guess, trust, np.full(count, 0.5), price))
        bounds.append(hinge_bound(influence, hinge))
    return math.floor(min(bound for bound in bounds if not math.isnan(bound)))


def _parabola_price(influence: Influence, guess: Floats, trust: Floats) -> float:
    pushed = round_up(trust * influence.forward(guess), 1)
    return round_up(float((influence.backward(pushed[:, None])[:, 0] / guess).max()), 1)


@torch.no_grad()
def _search_parabola(influence: Influence) -> tuple[Floats, Floats]:
    """p and α, by a damped power iteration on a smoothed form of the bound."""
    forward, backward = influence.quick
    guess = torch.ones(len(influence.sources), 1)
    best = math.inf
    found = (guess, torch.zeros(len(influence.targets), 1))
    for sharpness in np.linspace(2, 10, _PARABOLA_STEPS).tolist():
        guess = (guess / guess.norm()).clamp(min=_SMALLEST_GUESS)
        pushed = forward(guess)
        trust = (1 + pushed ** (2 * sharpness)) ** (-1 - 1 / sharpness)
        prices = backward(trust * pushed) / guess
        bound = float((1 - trust).sum() + prices.max())
        if bound < best:
            best = bound
            found = (guess, trust)
        guess = guess * (prices / (prices * guess**2).sum()).nan_to_num(1).clamp(0.3, 3) ** (0.7 / sharpness)
    return found[0][:, 0].double().numpy(), found[1][:, 0].double().numpy().clip(0, 1)


@torch.inference_mode(False)
@torch.enable_grad()
def _search_hinge(influence: Influence, start: Hinge) -> Hinge:
    """Adam on the bound, with each maximum over s softened and taken on a grid that shifts from step to step."""
    forward, backward = influence.quick
    trust, knee = (torch.tensor(part).float()[:, None] for part in (start.trust, start.knee))
    pushed = forward(torch.ones(len(start.guess), 1))
    guess = (backward(trust * pushed) / backward(trust * pushed**2)).nan_to_num(_SMALLEST_GUESS, _SMALLEST_GUESS)
    typical = float((trust / pushed).nan_to_num(0, 0).sum() / (trust.sum() + 1e-30))
    log_guess = guess.clamp(_SMALLEST_GUESS + 0.1 * typical).log()
    trust_odds = trust.logit(1e-3)
    log_price = torch.tensor(start.price).float().log()
    rates = [(log_guess, 0.1), (trust_odds, 0.3), (knee, 0.02), (log_price, 0.02)]
    groups = [Group([tensor.requires_grad_()]) for tensor, _ in rates]
    # The large eps keeps sources that hardly matter from drifting off the grid.
    optimiser = Adam(groups, betas=(0.8, 0.95), eps=3e-3)
    for step, softness in enumerate(np.geomspace(*_SOFTNESS, _HINGE_STEPS).tolist()):
        for group, (_, rate) in zip(groups, rates, strict=True):
            group.rate = rate * (1 - step / _HINGE_STEPS)
        grid = _SEARCH_GRID * (_SEARCH_GRID[1] / _SEARCH_GRID[0]) ** (step * 0.618034 % 1)
        guess = log_guess.exp()
        trust = trust_odds.sigmoid()
        price = log_price.exp()
        slopes = trust / (1 - knee)
        terms = torch.cat([slopes * (grid - knee / forward(guess).clamp(min=1e-15)).relu(), slopes], dim=1)
        heights, final = (guess * backward(terms)).split(len(grid), dim=1)
        profits = _profits(grid, heights, final, price * guess**2)
        # The floor keeps subnormal numbers, which are very slow, out of the gradient.
        shares = ((profits - profits.amax(dim=1, keepdim=True)).detach() / softness).clamp(min=-25).exp()
        shares /= shares.sum(dim=1, keepdim=True)
        optimiser.zero_grad()
        ((1 - trust).sum() + price + (shares * profits).sum()).backward()
        optimiser.step()
        knee.detach().clamp_(0, _LARGEST_KNEE)
    found = [part.detach()[:, 0].double().numpy() for part in (log_guess.exp(), trust_odds.sigmoid(), knee)]
    return Hinge(found[0], found[1], found[2], float(log_price.detach().exp()))


def _profits(grid: Tensor, heights: Tensor, final: Tensor, cost: Tensor) -> Tensor:
    """H_u(s) − cost s² on the grid, and at its worst before and after it, so that the search gains nothing there."""
    opening = heights[:, :1] / grid[0]
    before = (opening / (2 * cost)).detach().clamp(max=grid[0])
    after = (final / (2 * cost)).detach().clamp(min=grid[-1])
    last = heights[:, -1:] + final * (after - grid[-1]) - cost * after**2
    return torch.cat([opening * before - cost * before**2, heights - cost * grid**2, last], dim=1)


def hinge_bound(influence: Influence, hinge: Hinge) -> float:
    """H_u is convex, so it lies under its chords on a grid, and past the grid under its final slope."""
    guess = hinge.guess
    count = len(influence.targets)
    grid = _PROOF_GRID
    if not ((guess > 0).all() and hinge.price > 0):
        return math.inf
    slopes = round_up(hinge.trust / (1 - hinge.knee), 2)[:, None]
    starts = np.maximum(round_down(hinge.knee / influence.forward(guess), 1), 0)[:, None]
    terms = np.hstack([round_up(slopes * np.maximum(grid - starts, 0), 2), slopes])
    totals = np.hstack([influence.backward(part) for part in np.array_split(terms, len(grid) // 16, axis=1)])
    totals = round_up(guess[:, None] * totals, 1)
    heights = totals[:, :-1]
    final = totals[:, -1:]
    rises = round_up(np.hstack([np.maximum(np.diff(heights), 0) / np.diff(grid), final]), 3)
    # From the grid point g, the profit at g + d is at most height − c g² + (rise − 2 c g) d − c d².
    cost = np.maximum(round_down(hinge.price * guess * guess, 2), 0)[:, None]
    net = round_up(np.maximum(rises - round_down(2 * cost * grid, 1), 0), 1)
    widths = round_up(np.append(np.diff(grid), np.inf), 1)
    peaks = round_up(heights + np.minimum(round_up(net * net, 1) / (4 * cost), net * widths), 3)
    profits = np.maximum(peaks - round_down(cost * grid * grid, 2), 0).max(axis=1)
    return round_up(float((1 - hinge.trust).sum() + hinge.price + profits.sum()), count + len(guess) + 3)
