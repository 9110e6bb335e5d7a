"""How wrong the readings may be, in the user's terms, and the set of errors that this means for a network."""

from dataclasses import dataclass, field
from typing import Any

import numpy as np

from lipcore.certify.inputs import Matched
from lipcore.certify.intervals import Errors
from lipcore.errors import InputError, show
from lipcore.graph.arrays import Array, Bools, first
from lipcore.models.frame import find_features
from lipcore.rounding import FLOAT32_MAX, UNIT_ROUNDOFF, Floats, gamma
from lipcore.rules import AnyOf, ByName, Choice, Declared, ListOf, Number, Pair, Rule, Whole, declare

_SIZE = Number(0, FLOAT32_MAX)
_RANGE = Pair(Number(-FLOAT32_MAX, FLOAT32_MAX))


def _per_feature(rule: Rule) -> Rule:
    return AnyOf(rule, ListOf(AnyOf(rule, Choice(None))), ByName(rule))


@dataclass(frozen=True, kw_only=True)
class Tolerance(Declared):
    absolute: Any = field(
        default=None,
        metadata=declare(
            _per_feature(_SIZE),
            "Each reading may be off by this much, in raw units: one number, one per feature, or some by name.",
            chosen=True,
        ),
    )
    relative: Any = field(
        default=None,
        metadata=declare(
            _per_feature(_SIZE), "And by this share of its own size, so 0.02 is 2%. It adds to `absolute`.", chosen=True
        ),
    )
    l2: float | None = field(
        default=None,
        metadata=declare(
            _SIZE, "Instead of those two: the ℓ2 norm of all errors together, in `input_scale` units.", chosen=True
        ),
    )
    faulty: int | None = field(
        default=None,
        metadata=declare(
            Whole(0, 2**31), "On top of that, up to this many nodes may be anywhere in `faulty_range`.", chosen=True
        ),
    )
    faulty_range: Any = field(
        default=None,
        metadata=declare(
            _per_feature(_RANGE),
            "`[low, high]` in raw units: one pair, one per feature, or some by name. It is also the range of a "
            "missing reading. A feature with no range does not fail.",
            chosen=True,
        ),
    )

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.l2 is not None and (self.absolute is not None or self.relative is not None):
            raise InputError("l2 is given with absolute or relative. Send l2 alone, or the others without it.")
        if self.faulty and self.faulty_range is None:
            raise InputError(
                f"faulty is {self.faulty}, but there is no faulty_range. Add the [low, high] that a reading can take."
            )
        if all(value is None for value in vars(self).values()):
            raise InputError("It is empty. Give absolute, relative, l2, or faulty with faulty_range.")


class Allowance:
    """A tolerance, laid out over a model's columns."""

    def __init__(self, tolerance: Tolerance | None, matched: Matched) -> None:
        self._tolerance, self._matched = tolerance, matched
        self._exposed = np.ones(matched.model.network.inputs, bool)
        self._exposed[list(matched.model.network.trusted)] = False
        self._absolute, self._relative = (np.nan_to_num(self._columns(name, 1)[0]) for name in ("absolute", "relative"))
        self._low, self._high = self._columns("faulty_range", 2)
        self._fixed: Errors | None = None
        for name in ("absolute", "relative", "faulty_range"):
            value = getattr(tolerance, name, None)
            if value is not None and np.isnan(self._columns(name, 1 + (name == "faulty_range"))).all():
                raise InputError(
                    f"tolerance.{name} is {show(value)}, which covers no reading, since trusted features are left "
                    "out. Give it a value for some other feature."
                )

    def _columns(self, name: str, width: int) -> Floats:
        """[width, columns], with NaN where nothing is given and in trusted columns."""
        value, model = getattr(self._tolerance, name, None), self._matched.model
        table = np.full((model.frame.features, width), np.nan)
        if isinstance(value, dict):
            columns = find_features(f"tolerance.{name}", value, model.feature_names, len(table))
            for column, entry in zip(columns, value.values(), strict=True):
                table[column] = entry
        elif isinstance(value, tuple) and not (width == 2 and _RANGE.accepts(value)):
            if len(value) != len(table):
                raise InputError(
                    f"tolerance.{name} has {len(value)} entries, but x has {len(table)} feature(s). "
                    "Give one per feature, or one for all."
                )
            for column, entry in enumerate(value):
                table[column] = np.nan if entry is None else entry
            table = table if self._matched.columns is None else table[self._matched.columns]
        elif value is not None:
            table[:] = value
        return np.where(self._exposed, model.frame.per_column(table.T, time=np.nan), np.nan)

    def check_missing(self, missing: Bools, ends: list[int]) -> None:
        """`missing` is [B, N, columns], for the inputs that end at these snapshots."""
        if not (uncovered := missing & np.isnan(self._low)).any():
            return
        matched, (example, node, column) = self._matched, first(uncovered)
        frame, ids = matched.model.frame, matched.graph.node_ids
        step, feature = divmod(column, frame.features)
        when = f"snapshot {ends[example] + 1 - frame.window + step}, " if matched.graph.x.ndim == 3 else ""
        remedy = "Send tolerance.faulty_range, the [low, high] that it can take, or fill it in."
        name = f" ({show(ids[node])})" if ids else ""
        raise InputError(
            f"The reading of x at {when}node {matched.as_sent(np.array(node))}{name}, "
            f"feature {feature if matched.columns is None else matched.columns[feature]} is missing. "
            + (remedy if self._exposed[column] else "That feature is trusted, so it has no range: fill it in.")
        )

    def errors(self, x: Array, missing: Bools) -> Errors:
        """`x` is [N, columns] in raw units, with the training mean for each missing reading.

        With no tolerance, each reading may be off by one unit of `input_scale`.
        """
        if self.is_fixed and not missing.any():
            return self.fixed_errors(x.shape)
        return self._errors(x.astype(np.float64, copy=False), missing)

    @property
    def is_fixed(self) -> bool:
        """Whether the errors are the same for all readings of which none is missing."""
        return self._tolerance is not None and not self._tolerance.faulty and self._tolerance.relative is None

    def fixed_errors(self, shape: tuple[int, ...]) -> Errors:
        """One object, so that what is derived from the errors alone is found once."""
        if self._fixed is None or self._fixed.down.shape != shape:
            self._fixed = self._errors(np.zeros(shape), np.zeros(shape, bool))
        return self._fixed

    def _errors(self, x: Floats, missing: Bools) -> Errors:
        tolerance, scale = self._tolerance, self._matched.model.input_units.scale.astype(np.float64)
        if tolerance is None:
            unit = np.ones_like(x) * self._exposed
            return Errors(down=unit, up=unit)
        factor = (1 + gamma(8)) / scale
        noise = self._absolute + self._relative * np.abs(x) if self._relative.any() else self._absolute + 0 * x
        if not (tolerance.faulty or missing.any()):
            return Errors(down=(sizes := noise * factor), up=sizes, ball=tolerance.l2 or 0.0)
        # The ends were read from decimals, and subtracting the box from a distance can cancel.
        slack = 8 * UNIT_ROUNDOFF * (np.abs(x) + np.maximum(np.abs(self._low), np.abs(self._high)))
        below, above = np.fmax(x - self._low + slack, 0), np.fmax(self._high - x + slack, 0)
        down, up = np.where(missing, below, noise), np.where(missing, above, noise)
        return Errors(
            down=down * factor,
            up=up * factor,
            ball=tolerance.l2 or 0.0,
            faulty=min(tolerance.faulty or 0, len(x)),
            fault_down=np.maximum(below - down, 0) * factor,
            fault_up=np.maximum(above - up, 0) * factor,
        )
