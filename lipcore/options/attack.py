"""The options of an attack. Each is declared here once; the API schema and the docs derive from this file."""

from dataclasses import dataclass, field
from typing import Literal

from lipcore.errors import InputError
from lipcore.graph.arrays import LARGEST_WHOLE
from lipcore.graph.graph import Label
from lipcore.options.rules import AnyOf, Choice, Declared, Flag, ListOf, Number, Text, Whole, declare

Nodes = Literal["train", "validation", "test", "all"] | tuple[int | str, ...]

_TEXT = Text(r"[\s\S]*", "text")
_PART = Choice("train", "validation", "test", "all")
_NODES = AnyOf(_PART, ListOf(AnyOf(Whole(0, 2**31), _TEXT)))


@dataclass(frozen=True, kw_only=True)
class AttackOptions(Declared):
    epsilons: tuple[float, ...] = field(
        metadata=declare(ListOf(Number(0, 1e12), longest=32), "The budgets, in the model's `input_scale` units.")
    )
    norm: str = field(
        default="l2",
        metadata=declare(
            Choice("l2", "linf"), "`l2` is one budget for all attacked nodes together. `linf` limits each reading."
        ),
    )
    method: str = field(
        default="best",
        metadata=declare(
            Choice("pgd", "apgd", "smooth", "best"),
            "`best` runs every method with every loss, and keeps the worst case.",
        ),
    )
    loss: str | None = field(
        default=None,
        metadata=declare(
            Choice("ce", "dl", "dlr"),
            "For `pgd` and `apgd` on classes: cross-entropy, the difference of logits (the default), or its ratio "
            "form, which needs three classes.",
            chosen=True,
        ),
    )
    steps: int | None = field(
        default=None,
        metadata=declare(
            Whole(1, 100_000),
            "The steps of each run. By default 100 for `pgd`, 1000 for `apgd` and 300 for `smooth`; `best` gives "
            "`apgd` 1000 with `dl` and 100 with the other losses. For snapshots and `equilibrium`, "
            "20 for `pgd` and 40 for the others.",
            chosen=True,
        ),
    )
    restarts: int = field(
        default=1,
        metadata=declare(Whole(1, 1000), "The runs of each method. All but the first start at random."),
    )
    nodes: Nodes | None = field(
        default=None,
        metadata=declare(
            _NODES,
            "The nodes that are scored: a part of the split, or positions and ids. By default the test nodes, or on "
            "other data with no split, all that have a label. Where snapshots are split in time, all nodes. "
            "For a graph task, graphs.",
            chosen=True,
        ),
    )
    attacked_nodes: Nodes | None = field(
        default=None,
        metadata=declare(
            _NODES,
            "The nodes whose readings may change. By default `nodes`, or all those of the scored graphs.",
            chosen=True,
        ),
    )
    snapshots: Nodes | None = field(
        default=None,
        metadata=declare(
            AnyOf(_PART, ListOf(AnyOf(Whole(-(2**31), 2**31), _TEXT), longest=4096)),
            "For snapshots: those that are attacked, each with the whole budget. A part of the split, thinned evenly "
            "to 512 at most, or positions and timestamps. A forecast is named by the last snapshot of its window. "
            "By default the test part.",
            chosen=True,
        ),
    )
    target_class: Label | None = field(
        default=None,
        metadata=declare(
            AnyOf(Whole(-LARGEST_WHOLE, LARGEST_WHOLE), _TEXT, Flag()),
            "Push nodes into this class, spelt as in `y`, instead of into any wrong one.",
            chosen=True,
        ),
    )
    seed: int = field(default=0, metadata=declare(Whole(0, 2**32 - 1), "Seeds the random starts."))

    def __post_init__(self) -> None:
        super().__post_init__()
        if not self.epsilons:
            raise InputError("epsilons is empty. List one budget or more, such as [10, 30, 100].")
        if self.loss is not None and self.method == "smooth":
            raise InputError(f'loss is "{self.loss}", but method "smooth" has a loss of its own. Leave loss out.')
