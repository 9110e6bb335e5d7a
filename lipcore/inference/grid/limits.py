"""A grid's limits: the voltage limits and ratings of its case, except where a request replaces that same limit."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Annotated

import numpy as np

from lipcore.errors import InputError, show, unknown_name
from lipcore.inference.limits import Limits, read_limits
from lipcore.models.matching import MatchedInput
from lipcore.models.power_flow import system_of
from lipcore.numerics.rounding import FLOAT32_MAX, Floats
from lipcore.options.constraints import Range
from lipcore.options.validation import Validator
from lipcore.powerflow.system import PowerSystem

_RATING = Validator(Annotated[float, Range(1e-9, FLOAT32_MAX)])


@dataclass(frozen=True, eq=False)
class GridLimits:
    buses: Limits
    """[N, 2], for every bus."""
    ratings: Floats
    """[B], in MVA, and infinite where there is none."""

    @property
    def branches(self) -> Limits:
        return Limits(np.full(len(self.ratings), -np.inf), self.ratings)


def read_grid_limits(limits: object, matched: MatchedInput, warnings: list[str]) -> GridLimits:
    """A null in `limits` replaces nothing, so a limit of the case can be moved but not removed."""
    system = system_of(matched.model)
    no_angle_limit = np.full(len(system.bus_ids), np.inf)
    lowest = np.stack([system.min_vm, -no_angle_limit], axis=1)
    highest = np.stack([system.max_vm, no_angle_limit], axis=1)
    ratings = system.ratings
    if isinstance(limits, Mapping) and "branches" in limits:
        ratings = ratings if limits["branches"] is None else _read_ratings(limits["branches"], system)
        limits = {name: value for name, value in limits.items() if name != "branches"}
    if limits is not None:
        notes: list[str] = []
        given = read_limits(limits, matched, matched.graph.positions, notes)
        if np.isfinite(given.min).any() or np.isfinite(given.max).any():
            warnings += notes
        lowest = np.where(given.min == -np.inf, lowest, given.min)
        highest = np.where(given.max == np.inf, highest, given.max)
        if _is_one_number(limits):
            warnings.append('One number in limits applies to va_degree too. For the magnitude alone: {"vm_pu": 0.95}.')
    if crossed := [system.bus_ids[bus] for bus in np.flatnonzero((lowest > highest).any(axis=1))]:
        warnings.append(f"At the bus(es) {show(crossed)}, the lower limit is above the upper, so nothing meets both.")
    if not np.isfinite(ratings).any():
        warnings.append("No branch has a rating, so no loading is judged. Send ratings in limits.branches.")
    if not (np.isfinite(lowest).any() or np.isfinite(highest).any()):
        warnings.append("No bus has a voltage limit, so no voltage is judged. Send limits.min and limits.max.")
    return GridLimits(Limits(lowest, highest), ratings)


def _is_one_number(limits: object) -> bool:
    if not isinstance(limits, Mapping):
        return False
    parts = [limits, *(limits.get("nodes") or {}).values()]
    return any(isinstance(part.get(side), int | float) for part in parts for side in ("min", "max"))


def _read_ratings(by_branch: object, system: PowerSystem) -> Floats:
    example = 'such as {"17": {"max": 120}}'
    if not isinstance(by_branch, Mapping):
        raise InputError(f"limits.branches is {show(by_branch)}, but must be an object by branch id, {example}.")
    position_of = system.branch_position
    ratings = system.ratings.copy()
    for branch, own in by_branch.items():
        name = f"limits.branches[{show(branch)}]"
        if branch not in position_of:
            raise InputError(
                f"limits.branches names {show(branch)}, which is no branch in service. The ids are text, such as "
                f"{show(system.branch_ids[0])}. Correct the id, or remove it."
            )
        if not isinstance(own, Mapping):
            raise InputError(f"{name} is {show(own)}, but must be an object with max in MVA, {example}.")
        for field, rating in own.items():
            if field != "max":
                raise unknown_name(f"field of {name}", field, ["max"])
            if rating is not None:
                ratings[position_of[branch]] = _RATING.check(f"{name}.max", rating)
    return ratings
