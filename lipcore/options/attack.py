"""The options of an attack."""

from collections.abc import Mapping
from dataclasses import dataclass, fields
from typing import Annotated, Any, Literal, Self

from lipcore.errors import InputError
from lipcore.graph.arrays import LARGEST_WHOLE
from lipcore.options.constraints import PerFeature, Range, ReadingRange, items, one_of
from lipcore.options.validation import BaseOptions

_SplitPart = Literal["train", "validation", "test", "all"]
Nodes = _SplitPart | Annotated[tuple[Annotated[int, Range(0, 2**31)] | str, ...], items()]
_Snapshots = _SplitPart | Annotated[tuple[Annotated[int, Range(-(2**31), 2**31)] | str, ...], items(4096)]
_GIVE_BUDGETS = "List one budget or more, such as [10, 30, 100], or give faulty and faulty_range."
_FOR_BUDGETS = ("epsilons", "norm", "method", "loss", "steps", "restarts")


@dataclass(frozen=True, kw_only=True)
class AttackOptions(BaseOptions):
    """How to attack a model. None leaves a choice to lipcore."""

    epsilons: Annotated[tuple[Annotated[float, Range(0, 1e12)], ...], items(32)] = ()
    """The budgets, in the model's `input_scale` units. Required, unless `faulty` is given."""

    faulty: Annotated[int, Range(1, 8)] | None = None
    """Instead of `epsilons`, for numbers: break up to this many sensors. The curve has a row for each count from 1."""

    faulty_range: PerFeature[ReadingRange] | None = None
    """With `faulty`: the `[low, high]` that a broken sensor may read, in raw units. One pair, one per feature, or some
    by name."""

    norm: Annotated[str, one_of("l2", "linf")] = "l2"
    """`l2` is one budget for all attacked nodes together. `linf` limits each reading."""

    method: Annotated[str, one_of("pgd", "apgd", "smooth", "best")] = "best"
    """`best` runs every method with every loss, and keeps the worst case."""

    loss: Annotated[str, one_of("ce", "dl", "dlr")] | None = None
    """For `pgd` and `apgd` in classification: cross-entropy, the difference of logits (the default), or its ratio form,
    which needs three classes."""

    steps: Annotated[int, Range(1, 100_000)] | None = None
    """The steps of each run. By default 100 for `pgd`, 1000 for `apgd` and 300 for `smooth`; `best` gives `apgd` 1000
    with `dl` and 100 with the other losses. For snapshots and `equilibrium`, 20 for `pgd` and 40 for the others."""

    restarts: Annotated[int, Range(1, 1000)] = 1
    """The runs of each method. All but the first start at random."""

    nodes: Nodes | None = None
    """The nodes that are scored: a part of the split, or positions and ids. By default the test nodes, or on other data
    with no split, all that have a label. Where snapshots are split in time, all nodes. For a graph task, graphs."""

    attacked_nodes: Nodes | None = None
    """The nodes whose readings may change. By default `nodes`, or all those of the scored graphs. With `faulty`, it
    is all nodes."""

    snapshots: _Snapshots | None = None
    """For snapshots: those that are attacked, each with the whole budget. A part of the split, thinned evenly to 512 at
    most (16 with `faulty`), or positions and timestamps. A forecast is named by the last snapshot of its window. By
    default the test part."""

    target_class: Annotated[int, Range(-LARGEST_WHOLE, LARGEST_WHOLE)] | str | bool | None = None
    """Push nodes into this class, spelt as in `y`, instead of into any wrong one."""

    seed: Annotated[int, Range(0, 2**32 - 1)] = 0
    """Seeds the random starts."""

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.faulty is not None or self.faulty_range is not None:
            self._check_faults()
        if not self.epsilons:
            raise InputError(f"epsilons is empty. {_GIVE_BUDGETS}")
        if self.loss is not None and self.method == "smooth":
            raise InputError(f'loss is "{self.loss}", but method "smooth" has a loss of its own. Leave loss out.')

    @classmethod
    def from_mapping(cls, values: Mapping[str, Any]) -> Self:
        if values.keys() <= cls.validators().keys() - {"epsilons", "faulty", "faulty_range"}:
            raise InputError(f"epsilons is missing. {_GIVE_BUDGETS}")
        return super().from_mapping(values)

    def _check_faults(self) -> None:
        """The budgets become the counts of broken sensors."""
        if self.faulty is None or self.faulty_range is None:
            raise InputError("faulty and faulty_range go together: how many sensors break, and what they may read.")
        counts = tuple(float(count + 1) for count in range(self.faulty))
        for option in fields(self):
            value = getattr(self, option.name)
            if option.name in _FOR_BUDGETS and value not in (option.default, counts):
                raise InputError(f"{option.name} is given, but does not go with faulty. Leave one of the two out.")
        object.__setattr__(self, "epsilons", counts)
