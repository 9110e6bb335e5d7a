"""The `tolerance` of a prediction request, and its conversion to a perturbation set in the network's input units."""

from dataclasses import dataclass
from typing import Annotated, Any

import numpy as np

from lipcore.certification.robustness.intervals import PerturbationSet
from lipcore.errors import InputError, show
from lipcore.graph.arrays import Array, Bools, Ints, first
from lipcore.models.input_layout import find_features
from lipcore.models.matching import MatchedInput
from lipcore.numerics.rounding import FLOAT32_MAX, UNIT_ROUNDOFF, Floats, gamma
from lipcore.options.constraints import NodeList, PerFeature, Range, ReadingRange
from lipcore.options.validation import BaseOptions

_Size = Annotated[float, Range(0, FLOAT32_MAX)]


@dataclass(frozen=True, kw_only=True)
class Tolerance(BaseOptions):
    """Bounds on the errors in the readings, which are the threat model of a prediction's intervals."""

    absolute: PerFeature[_Size] | None = None
    """Each reading may be off by this much, in raw units: one number, one per feature, or some by name."""

    relative: PerFeature[_Size] | None = None
    """And by this share of its own size, so 0.02 is 2%. It adds to `absolute`."""

    l2: _Size | None = None
    """Instead of those two: the ℓ2 norm of all errors together, in `input_scale` units."""

    faulty: Annotated[int, Range(0, 2**31)] | None = None
    """On top of that, up to this many nodes may be anywhere in `faulty_range`."""

    faulty_range: PerFeature[ReadingRange] | None = None
    """`[low, high]` in raw units: one pair, one per feature, or some by name. It is also the range of a missing
    reading. A feature with no range does not fail."""

    reliable: NodeList | None = None
    """Nodes that are never among the `faulty`: a whole number is a position, and text is an id."""

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.l2 is not None and (self.absolute is not None or self.relative is not None):
            raise InputError("l2 is given with absolute or relative. Send l2 alone, or the others without it.")
        if self.faulty and self.faulty_range is None:
            raise InputError(
                f"faulty is {self.faulty}, but there is no faulty_range. Add the [low, high] that a reading can take."
            )
        if all(value is None for name, value in vars(self).items() if name != "reliable"):
            raise InputError("It is empty. Give absolute, relative, l2, or faulty with faulty_range.")


class AppliedTolerance:
    """A tolerance expanded to one value for each of the model's input columns.

    Reading x may be off by (absolute + relative · |x|) / input_scale, rounded up. A faulty or missing reading may be
    anywhere in `faulty_range`. Trusted features are exact.
    """

    def __init__(self, tolerance: Tolerance | None, matched: MatchedInput) -> None:
        self._tolerance = tolerance
        self._matched = matched
        self._perturbable = np.ones(matched.model.network.inputs, bool)
        self._perturbable[list(matched.model.network.trusted)] = False
        self.warnings: list[str] = []
        self._absolute = np.nan_to_num(self._per_column("absolute", 1)[0])
        self._relative = np.nan_to_num(self._per_column("relative", 1)[0])
        self._low, self._high = self._per_column("faulty_range", 2)
        self._fixed: PerturbationSet | None = None
        self._reliable = None
        if tolerance is not None and tolerance.reliable:
            self._reliable = np.zeros(matched.graph.nodes, bool)
            self._reliable[matched.select(tolerance.reliable, name="tolerance.reliable")] = True
            self._check_reliable_positions([node for node in tolerance.reliable if not isinstance(node, str)])
            if not tolerance.faulty:
                self.warnings.append("tolerance.reliable has no effect, since faulty is not set.")

    def _check_reliable_positions(self, positions: list[int]) -> None:
        """Warn where a position may not be the node that was meant, since the answer would not show it."""
        graph = self._matched.graph
        if not positions or graph.node_ids is None:
            return
        ids = [graph.node_ids[node] for node in self._matched.order[positions]]
        pairs = zip(map(str, positions), ids, strict=True)
        if graph.reordered_from is not None or any(text in graph.position_of and text != node for text, node in pairs):
            self.warnings.append(
                f"In tolerance.reliable, {show(positions)} are read as positions, which are the nodes {show(ids)}. "
                "To mean ids, put them in quotes."
            )

    @property
    def trusted_features(self) -> list[int | str]:
        """The features that no tolerance covers: by name, or else by their position in the input."""
        trusted = np.flatnonzero(~self._perturbable[: self._matched.model.layout.features])
        return [self._feature_label(feature) for feature in trusted.tolist()]

    def _feature_label(self, feature: int) -> int | str:
        names = self._matched.model.feature_names
        return names[feature] if names else feature

    def _per_column(self, name: str, width: int) -> Floats:
        """The named field as [width, columns], with NaN in trusted columns and where no value is given."""
        value = getattr(self._tolerance, name, None)
        model = self._matched.model
        table = np.full((model.layout.features, width), np.nan)
        is_one_range = width == 2 and isinstance(value, tuple) and bool(value) and isinstance(value[0], float)
        per_feature = isinstance(value, dict | tuple) and not is_one_range
        if isinstance(value, dict):
            features = find_features(f"tolerance.{name}", value, model.feature_names, len(table))
            for feature, entry in zip(features, value.values(), strict=True):
                table[feature] = entry
        elif per_feature:
            for feature, entry in enumerate(self._in_model_order(name, value)):
                table[feature] = np.nan if entry is None else entry
        elif value is not None:
            table[:] = value
        columns = np.where(self._perturbable, model.layout.per_column(table.T, time=np.nan), np.nan)
        if value is not None and np.isnan(columns).all():
            raise InputError(
                f"tolerance.{name} is {show(value)}, which covers no reading, since trusted features are left "
                "out. Give it a value for some other feature."
            )
        if per_feature:
            self._check_trusted(name, table, by_name=isinstance(value, dict))
        return columns

    def _in_model_order(self, name: str, entries: Any) -> list[Any]:
        """Reorder a list with an entry for each column of the input, or for each one that the model reads."""
        matched = self._matched
        expected = matched.model.layout.features
        sent = matched.graph.features
        columns = np.arange(expected) if matched.columns is None else matched.columns
        if absent := matched.absent_columns:
            if len(entries) != sent - len(absent):
                raise InputError(
                    f"tolerance.{name} has {len(entries)} entries, but x has {sent - len(absent)} feature(s) and lacks "
                    f"{show(list(absent))}, so it is unclear which entry is for which. Give it by name."
                )
            entries = [*entries, *[None] * len(absent)]
        if len(entries) == sent:
            return [entries[column] for column in columns]
        if len(entries) != expected:
            spare = f", of which the model reads {expected}" if expected != sent else ""
            raise InputError(
                f"tolerance.{name} has {len(entries)} entries, but x has {sent} feature(s){spare}. "
                "Give one per feature, or one for all."
            )
        sent_names = [(matched.graph.feature_names or ())[column] for column in np.sort(columns)]
        self.warnings.append(
            f"tolerance.{name} is applied to the columns that the model reads, in the order that they were sent: "
            f"{show(sent_names)}. To be sure, give it by name."
        )
        return [entries[rank] for rank in np.argsort(np.argsort(columns))]

    def _check_trusted(self, name: str, table: Floats, *, by_name: bool) -> None:
        """Refuse a tolerance on a trusted feature. A list cannot skip a feature, so a list only gets a warning."""
        allows_error = ~np.isnan(table[:, 0]) if name == "faulty_range" else table[:, 0] > 0
        trusted = np.flatnonzero(allows_error & ~self._perturbable[: len(table)]).tolist()
        if not trusted:
            return
        problem = (
            f"tolerance.{name} allows an error in {show([self._feature_label(feature) for feature in trusted])}, "
            "but the model was trained with that in trusted_features, and its intervals take it as exact."
        )
        remedy = "To cover it, train a model that does not trust it."
        if by_name:
            raise InputError(f"{problem} Leave it out of the tolerance. {remedy}")
        self.warnings.append(f"{problem} That entry is not applied. {remedy}")

    @property
    def faulty_range(self) -> tuple[Floats, Floats]:
        """Its two ends, [columns] in raw units, with NaN where there is none."""
        return self._low, self._high

    def uncovered(self, missing: Bools) -> Bools:
        """The missing readings that `faulty_range` has no range for."""
        return np.asarray(missing & np.isnan(self._low))

    def check_missing(self, missing: Bools, ends: list[int]) -> None:
        """Refuse a missing reading with no range. `missing` is [B, N, columns], for the inputs that end at `ends`."""
        if not (uncovered := self.uncovered(missing)).any():
            return
        matched = self._matched
        example, node, column = first(uncovered)
        layout = matched.model.layout
        ids = matched.graph.node_ids
        step, feature = divmod(column, layout.features)
        when = f"snapshot {ends[example] + 1 - layout.window + step}, " if matched.graph.x.ndim == 3 else ""
        remedy = "Send tolerance.faulty_range, the [low, high] that it can take, or fill it in."
        name = f" ({show(ids[node])})" if ids else ""
        raise InputError(
            f"The reading of x at {when}node {matched.as_sent(np.array(node))}{name}, "
            f"feature {feature if matched.columns is None else matched.columns[feature]} is missing. "
            + (remedy if self._perturbable[column] else "That feature is trusted, so it has no range: fill it in.")
        )

    def errors(self, x: Array, missing: Bools, members: Ints | None = None) -> PerturbationSet:
        """The perturbation set around `x`, which is [N, columns] in raw units, with missing readings imputed.

        With no tolerance, each reading may be off by one unit of `input_scale`. `members` are the nodes of `x`, if it
        has only some.
        """
        if self.is_fixed and not missing.any():
            return self.fixed_errors(x.shape)
        errors = self._errors(x.astype(np.float64, copy=False), missing)
        if self._reliable is None:
            return errors
        return errors.without_faults_at((self._reliable if members is None else self._reliable[members])[:, None])

    @property
    def is_fixed(self) -> bool:
        """Whether the perturbation set is independent of the readings, provided that none is missing."""
        return self._tolerance is not None and not self._tolerance.faulty and self._tolerance.relative is None

    def fixed_errors(self, shape: tuple[int, ...]) -> PerturbationSet:
        """The same object on each call, so that bounds which depend only on the perturbation set can be cached."""
        if self._fixed is None or self._fixed.down.shape != shape:
            self._fixed = self._errors(np.zeros(shape), np.zeros(shape, bool))
        return self._fixed

    def _errors(self, x: Floats, missing: Bools) -> PerturbationSet:
        tolerance = self._tolerance
        scale = self._matched.model.input_units.scale.astype(np.float64)
        if tolerance is None:
            unit = np.ones_like(x) * self._perturbable
            return PerturbationSet(down=unit, up=unit)
        factor = (1 + gamma(8)) / scale
        noise = self._absolute + self._relative * np.abs(x) if self._relative.any() else self._absolute + 0 * x
        if not (tolerance.faulty or missing.any()):
            radii = noise * factor
            return PerturbationSet(down=radii, up=radii, ball=tolerance.l2 or 0.0)
        # The slack covers the rounding of the range's decimal ends, and cancellation in the subtractions below.
        slack = 8 * UNIT_ROUNDOFF * (np.abs(x) + np.maximum(np.abs(self._low), np.abs(self._high)))
        below = np.fmax(x - self._low + slack, 0)
        above = np.fmax(self._high - x + slack, 0)
        down = np.where(missing, below, noise)
        up = np.where(missing, above, noise)
        return PerturbationSet(
            down=down * factor,
            up=up * factor,
            ball=tolerance.l2 or 0.0,
            faulty=min(tolerance.faulty or 0, len(x)),
            fault_down=np.maximum(below - down, 0) * factor,
            fault_up=np.maximum(above - up, 0) * factor,
        )
