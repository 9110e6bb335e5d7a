"""Describes how one power-flow case differs from another. The order of buses and branches does not matter."""

import math
from collections import Counter, defaultdict
from collections.abc import Collection, Iterator, Mapping
from dataclasses import dataclass, field
from itertools import zip_longest
from typing import Any

from lipcore.errors import show
from lipcore.powerflow.case import SCHEDULE, Branch, Case

_LIMITS = ("min_vm_pu", "max_vm_pu", "rating_mva")


@dataclass(frozen=True)
class Changes:
    """The differences between two cases, as phrases for a message. Changes in the schedule are not included."""

    outages: list[str] = field(default_factory=list)
    network: list[str] = field(default_factory=list)
    """Changes other than outages that can affect the power flow."""
    limits: list[str] = field(default_factory=list)
    """Changes in voltage limits and ratings, which do not affect the power flow."""

    def compare(self, what: str, old: Mapping[str, Any], new: Mapping[str, Any], skip: Collection[str] = ()) -> None:
        for name in dict.fromkeys([*old, *new]):
            before = old.get(name, 0.0)
            after = new.get(name, 0.0)
            if name not in skip and not same(before, after):
                (self.limits if name in _LIMITS else self.network).append(describe(what, name, before, after))


def same(first: Any, second: Any) -> bool:
    """Compare two values, allowing for float32 rounding or for a file that was saved again."""
    if isinstance(first, float) and isinstance(second, float):
        return math.isclose(first, second, rel_tol=1e-6, abs_tol=1e-12)
    return bool(first == second)


def describe(what: str, name: str, before: Any, after: Any) -> str:
    return f"{what} has {name if name.isidentifier() else show(name)} {_value(after)} in place of {_value(before)}"


def _value(value: Any) -> str:
    return f"{value:.8g}" if isinstance(value, float) else "none" if value is None else show(value)


def branch_name(branch: Branch) -> str:
    noun = "branch " if branch.id.isdigit() else ""
    return f"{noun}{branch.id} (from bus {show(branch.ends[0])} to {show(branch.ends[1])})"


def changes_between(old: Case, new: Case) -> Changes:
    changes = Changes()
    changes.compare("the case", {"base_mva": old.base_mva}, {"base_mva": new.base_mva})
    for name, bus in old.live_buses.items():
        if name in new.live_buses:
            changes.compare(f"bus {show(name)}", vars(bus), vars(new.live_buses[name]), skip=SCHEDULE)
        else:
            changes.outages.append(f"bus {show(name)} is out of service or absent")
    changes.network.extend(f"bus {show(name)} is new" for name in new.live_buses if name not in old.live_buses)
    for before, after in _paired_branches(old, new):
        if before and after and sum(after.closed) >= sum(before.closed):
            changes.compare(branch_name(after), _values(before), _values(after))
        elif before:
            changes.outages.append(f"{branch_name(before)} is out")
        elif after:
            changes.network.append(f"{branch_name(after)} is new, or was out in training")
    old_devices = {device.id: device.parameters for device in old.devices}
    new_devices = {device.id: device.parameters for device in new.devices}
    for name in old_devices | new_devices:
        if name in old_devices and name in new_devices:
            changes.compare(name, old_devices[name], new_devices[name])
        else:
            changes.network.append(f"{name} is {'out of service or absent' if name in old_devices else 'new'}")
    return changes


def _values(branch: Branch) -> dict[str, Any]:
    circuit = vars(branch.circuit) if branch.circuit else {}
    closed = [end for end, is_closed in zip(branch.ends, branch.closed, strict=True) if is_closed]
    return {**branch.parameters, **circuit, "closed_ends": closed, "rating_mva": branch.rating_mva}


def _paired_branches(old: Case, new: Case) -> Iterator[tuple[Branch | None, Branch | None]]:
    """Pair the changed branches by their buses. Ids would not do: removing a MATPOWER row renumbers the rest."""
    old_branches = [branch for branch in old.branches if any(branch.closed)]
    new_branches = [branch for branch in new.branches if any(branch.closed)]
    # Match by id first, so that of several equal parallel branches the right one is reported as out.
    for by_id in (True, False):
        remaining = _without(old_branches, new_branches, by_id=by_id)
        new_branches = _without(new_branches, old_branches, by_id=by_id)
        old_branches = remaining
    by_buses: dict[frozenset[str], tuple[list[Branch], list[Branch]]] = defaultdict(lambda: ([], []))
    for side, branches in enumerate((old_branches, new_branches)):
        for branch in branches:
            by_buses[frozenset(branch.ends)][side].append(branch)
    for sides in by_buses.values():
        yield from zip_longest(*sides)


def _without(branches: list[Branch], others: list[Branch], *, by_id: bool) -> list[Branch]:
    """Return the multiset difference of `branches` and `others`."""

    def key(branch: Branch) -> tuple[Any, ...]:
        parameters = frozenset(branch.parameters.items())
        return by_id and branch.id, branch.ends, branch.closed, branch.circuit, branch.rating_mva, parameters

    counts = Counter(map(key, others))
    remaining = []
    for branch in branches:
        counts[identity := key(branch)] -= 1
        if counts[identity] < 0:
            remaining.append(branch)
    return remaining
