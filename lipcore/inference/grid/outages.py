"""Warnings for outages that do not mean what a user would take them to."""

from collections.abc import Iterable

from lipcore.errors import show
from lipcore.powerflow.system import PowerSystem


def outage_warnings(system: PowerSystem, outages: Iterable[str]) -> list[str]:
    """`outages` are ids of the case's branches."""
    if not (named := dict.fromkeys(outages)):
        return []
    warnings = []
    if idle := [name for name in named if name not in system.branch_position]:
        warnings.append(f"The case already has the branch(es) {show(idle)} out, so naming them changes nothing.")
    branches = (branch for branch in system.case.branches if branch.id in named and any(branch.closed))
    if bundles := [branch.id for branch in branches if branch.parameters.get("parallel", 1) != 1]:
        warnings.append(
            f"Each of {show(bundles)} stands for parallel circuits, which go out together. The loss of one circuit is "
            "not checked, and may overload the others. To check it, give each circuit its own row in the grid's file."
        )
    return warnings


def single_outage_warnings(system: PowerSystem) -> list[str]:
    """A switch is no part of N-1, but a line with no impedance would be expected there."""
    closed = (branch.id for branch in system.case.branches if all(branch.closed))
    skipped = [name for name in dict.fromkeys(closed) if not (name in system.branch_position or "switch" in name)]
    if not skipped:
        return []
    return [
        f"n-1 has no row for the branch(es) {show(skipped)}, which have no impedance or no π model. To check one, "
        "open it in the grid's file, and train on that."
    ]
