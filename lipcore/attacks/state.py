"""What an attack has found so far, kept so that it can go on from a checkpoint."""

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
    scores: dict[str, float | None]
    method: str | None
    seconds: float
    delta: Floats


@dataclass(kw_only=True, eq=False)
class Search:
    """Of one batch of examples."""

    leaders: list[tuple[str, Floats] | None]
    """Per example, the run that did the most harm so far, and its change. None while no run has done any."""
    smooth_start: Tensor | None = None
    """Where `smooth` ended at the last budget."""
    budgets_done: int = 0
    certified: list[float | None] | None = None
    """Per example at the present budget, once it is proven."""
    seconds: float = 0.0
    """What each of those proofs took."""
    runs_done: int = 0
    """At the present budget."""


@dataclass(kw_only=True, eq=False)
class AttackState:
    found: dict[float, list[Finding]] = field(default_factory=dict)
    """By budget, in rising order, with one finding for each example that is done."""
    batches_done: int = 0
    search: Search | None = None
    step: int = 0

    def state(self) -> State:
        found = {budget: [vars(one) for one in findings] for budget, findings in self.found.items()}
        return vars(self) | {"found": found, "search": self.search and vars(self.search)}

    @classmethod
    def of(cls, state: State) -> Self:
        found = {budget: [Finding(**one) for one in findings] for budget, findings in state["found"].items()}
        search = state["search"] and Search(**state["search"])
        return cls(found=found, batches_done=state["batches_done"], search=search, step=state["step"])


def identity(plan: AttackPlan, batches: list[Ints]) -> str:
    """The runs and the batches are part of it because a later release may choose others."""
    header = ["attack", plan.graph.hash, asdict(plan.options), [asdict(run) for run in plan.runs]]
    return digest(header, np.frombuffer(to_bytes(plan.model), np.uint8), plan.ends, *batches)
