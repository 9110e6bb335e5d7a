"""The state of an unfinished attack, from which it can resume. The field names are keys in stored checkpoints."""

from dataclasses import asdict, dataclass, field
from typing import Self

import numpy as np
from torch import Tensor

from lipcore.attacks.plan import AttackPlan
from lipcore.graph.arrays import Ints
from lipcore.graph.graph import digest
from lipcore.models.checkpointer import State
from lipcore.models.storage import to_bytes
from lipcore.numerics.rounding import Floats


@dataclass(frozen=True, kw_only=True, eq=False)
class Finding:
    """The worst case of one example at one budget."""

    labels: int
    """The number of labels that the scores are over."""
    scores: dict[str, float | None]
    method: str | None
    seconds: float
    delta: Floats
    by_target: Floats | None = None
    """For several targets, [3, T]: the number of labels, the attacked RMSE, and the certified one or NaN."""


@dataclass(kw_only=True, eq=False)
class Search:
    """The progress of the attack on one batch of examples."""

    leaders: list[tuple[str, Floats] | None]
    """For each example, the name and the perturbation of the strongest run so far, or None if none had an effect."""
    smooth_start: Tensor | None = None
    """The result of the method `smooth` at the previous budget, which is its warm start at the next."""
    budgets_done: int = 0
    certified: list[float | None] | None = None
    """Each example's certified score at the current budget, once it is computed."""
    seconds: float = 0.0
    """The mean time that one of those certificates took."""
    runs_done: int = 0
    """At the current budget."""


@dataclass(kw_only=True, eq=False)
class AttackState:
    found: dict[float, list[Finding]] = field(default_factory=dict)
    """By budget, in rising order, with one finding for each example that is done."""
    batches_done: int = 0
    search: Search | None = None
    step: int = 0

    def state(self) -> State:
        found = {budget: [vars(finding) for finding in findings] for budget, findings in self.found.items()}
        return vars(self) | {"found": found, "search": self.search and vars(self.search)}

    @classmethod
    def from_state(cls, state: State) -> Self:
        found = {budget: [Finding(**fields) for fields in findings] for budget, findings in state["found"].items()}
        search = state["search"] and Search(**state["search"])
        return cls(found=found, batches_done=state["batches_done"], search=search, step=state["step"])


def identity(plan: AttackPlan, batches: list[Ints]) -> str:
    """A hash of all that the result depends on. That includes the runs and batches, which a release may change."""
    options = {name: value for name, value in asdict(plan.options).items() if value or not name.startswith("faulty")}
    header = ["attack", plan.graph.hash, options, [asdict(run) for run in plan.runs]]
    return digest(header, np.frombuffer(to_bytes(plan.model), np.uint8), plan.ends, *batches)
