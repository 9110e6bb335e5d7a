"""The response of `POST /predict`, as numpy arrays and as a table."""

import io
from collections.abc import Iterator
from dataclasses import dataclass, fields
from typing import TYPE_CHECKING, Any, Self

import numpy as np
from numpy.typing import NDArray

from lipclient.errors import InputError
from lipclient.grid_prediction import Branches, FromCase, Physical, branch_columns, grid_fields, physical_columns

if TYPE_CHECKING:
    import pandas as pd

Floats = NDArray[np.float64]
Array = NDArray[Any]

_LIST_FIELDS = (
    "node_ids",
    "classes",
    "class_names",
    "target_names",
    "timestamps",
    "snapshot_times",
    "warnings",
    "unfamiliar_nodes",
    "suspects",
    "outages",
)


@dataclass(frozen=True, kw_only=True, eq=False)
class Statistical:
    """The certified interval, widened by the model's held-out error. It is not certified."""

    lower: Floats
    upper: Floats
    verdict: Array | None
    coverage: float
    test_coverage: float | None
    note: str


@dataclass(frozen=True, kw_only=True, eq=False)
class Limits:
    """The limits as they were applied, shaped like one snapshot's `predictions`, and infinite where there is none."""

    min: Floats
    max: Floats


@dataclass(frozen=True, kw_only=True, eq=False)
class Explanation:
    """The five nodes whose errors matter most to each output, in descending order."""

    nodes: NDArray[np.int64]
    node_ids: Array | None
    effects: Floats


@dataclass(frozen=True, kw_only=True, eq=False)
class Solve:
    """The fixed-point iteration of an equilibrium model. `q` is its contraction factor."""

    q: float | None
    converged: bool
    steps: int
    residual: float | None
    error: float | None


@dataclass(frozen=True, kw_only=True, eq=False)
class Prediction:
    """The fields of the API's response. For several snapshots, each array has a leading axis of S."""

    model: str
    lipschitz_bound: float | None
    node_ids: list[str] | None
    classes: list[bool | int | str] | None
    class_names: list[str] | None
    target_names: list[str] | None
    predictions: Array
    scores: Floats | None
    radius: Floats | None
    probabilistic_radius: Floats | None
    abstained: NDArray[np.bool_] | None
    lower: Floats | None
    upper: Floats | None
    verdict: Array | None
    scope: str | None
    statistical: Statistical | None
    explain: Explanation | None
    timestamps: list[str] | None
    solver: Solve | None
    warnings: list[str]
    limits: Limits | None = None
    unfamiliar: bool | NDArray[np.bool_] | None = None
    """Whether the input is unlike the training data: one flag per snapshot, and None if the model cannot tell."""
    unfamiliar_nodes: list[Any] | None = None
    snapshot_times: list[str] | None = None
    filled: NDArray[np.bool_] | None = None
    """For a forecast, per row: whether that node's latest reading was missing and was filled in."""
    suspects: list[Any] | None = None
    """For a forecast: the nodes whose own readings disagree with what the others say, worst first."""
    outages: list[str] | None = None
    """For a `power_flow` model, like the next five: the branches that are out in this answer."""
    case_sha256: str | None = None
    doubt: str | None = None
    """Why the model's verdicts say nothing of the real grid, such as no power flow or a missing reading."""
    from_case: FromCase | None = None
    branches: Branches | None = None
    physical: Physical | None = None
    positions: list[int] | None = None
    """The node positions of the rows, if the request selected nodes by position."""

    @classmethod
    def from_npz(cls, content: bytes, positions: list[int] | None = None) -> Self:
        with np.load(io.BytesIO(content), allow_pickle=False) as archive:
            arrays = dict(archive)
        flat = {
            name: array.tolist() if name in _LIST_FIELDS or not array.ndim else array for name, array in arrays.items()
        }

        def pick(kind: type, prefix: str = "") -> dict[str, Any]:
            return {field.name: flat.get(prefix + field.name) for field in fields(kind)}

        values: dict[str, Any] = pick(cls) | {"predictions": arrays["predictions"], "positions": positions}
        if (padded := values["unfamiliar_nodes"]) is not None:
            values["unfamiliar_nodes"] = _without_padding(padded)
        parts = {"statistical": Statistical, "limits": Limits, "explain": Explanation, "solver": Solve}
        for name, kind in parts.items():
            part = pick(kind, f"{name}_")
            values[name] = kind(**part) if any(value is not None for value in part.values()) else None
        if (abstained := values["abstained"]) is not None:
            values["predictions"] = np.where(abstained, np.array(None), values["predictions"])
        return cls(**values | grid_fields(flat))

    @property
    def judged(self) -> NDArray[np.bool_]:
        """Shaped like `predictions`: true where the verdict is meaningful. Without a limit it is always `within`."""
        if self.verdict is None or self.limits is None:
            return np.full(self.predictions.shape, self.verdict is not None)
        limited = ~(np.isneginf(self.limits.min) & np.isposinf(self.limits.max))
        return np.broadcast_to(limited, self.predictions.shape)

    def columns(self) -> dict[str, list[Any]]:
        """A table with a row for each node, or in regression for each node and output."""
        return {
            name: np.broadcast_to(column, self.predictions.shape).ravel().tolist()
            for name, column in self._named_columns()
        }

    def branch_columns(self) -> dict[str, list[Any]]:
        """For a `power_flow` model: a table with a row for each branch."""
        if self.branches is None:
            raise InputError("Only a power_flow model answers for branches. Train one on a grid file alone.")
        return branch_columns(self.branches, self.physical)

    def to_frame(self) -> "pd.DataFrame":
        import pandas as pd

        return pd.DataFrame(self.columns())

    def _named_columns(self) -> Iterator[tuple[str, Array]]:
        shape = self.predictions.shape
        is_regression = self.classes is None
        axis = len(shape) - 1 - is_regression

        def along(dimension: int, values: Any) -> Array:
            """`values` on one axis, shaped to broadcast against `predictions`."""
            return np.array(values, object).reshape(-1, *[1] * (len(shape) - 1 - dimension))

        if axis and shape[0] > 1:
            yield "snapshot", along(0, range(shape[0]))
        nodes = self.node_ids or self.positions or range(shape[axis])
        yield "node", along(axis, nodes)
        if self.timestamps:
            yield "time", along(axis + 1, self.timestamps)
        elif is_regression:
            yield "output", along(axis + 1, self.target_names or range(shape[-1]))
        yield "prediction", self.predictions
        if self.classes and self.class_names:
            names = dict(zip(self.classes, self.class_names, strict=True))
            yield "class_name", np.array([names.get(label) for label in self.predictions.flat], object).reshape(shape)
        named = {"lower": self.lower, "upper": self.upper} if is_regression else {"radius": self.radius}
        named |= {"probabilistic_radius": self.probabilistic_radius, "verdict": self.verdict}
        if band := self.statistical:
            named |= {f"statistical_{part}": getattr(band, part) for part in ("lower", "upper", "verdict")}
        yield from ((name, column) for name, column in named.items() if column is not None)
        if self.physical:
            yield from physical_columns(self.physical).items()
        if explanation := self.explain:
            ranked = (explanation.nodes if explanation.node_ids is None else explanation.node_ids).astype(object)
            ranked[explanation.effects <= 0] = None
            texts = ["; ".join(str(n) for n in row if n is not None) for row in ranked.reshape(-1, ranked.shape[-1])]
            yield "matter_most", np.array(texts, object).reshape(shape)
        if self.limits:
            for side, limit in vars(self.limits).items():
                yield side, np.where(np.isinf(limit), np.array(None), limit)
        if self.unfamiliar is not None and np.any(self.unfamiliar):
            yield "unfamiliar", along(0, self.unfamiliar)
        if self.filled is not None:
            suspect = [node in (self.suspects or ()) for node in nodes]
            if (state := np.select([self.filled, suspect], ["filled", "suspect"], "")).tolist().count("") < len(nodes):
                yield "sensor", along(axis, state.tolist())


def _without_padding(nodes: list[Any]) -> list[Any]:
    """An npz fills the shorter lists of several snapshots with empty ids, or with positions of −1."""
    return [_without_padding(entry) if isinstance(entry, list) else entry for entry in nodes if entry not in ("", -1)]
