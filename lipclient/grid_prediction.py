"""What the prediction of a `power_flow` model has beside its voltages, as numpy arrays."""

from collections.abc import Mapping
from dataclasses import dataclass, fields
from typing import Any

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.float64]
Array = NDArray[Any]

_LISTS = ("ids", "from_", "to", "features", "buses")


@dataclass(frozen=True, kw_only=True, eq=False)
class FromCase:
    """What the readings left out, and was taken from the case."""

    features: list[str]
    buses: list[str]


@dataclass(frozen=True, kw_only=True, eq=False)
class Branches:
    """`mva` is at the more loaded end. A branch with no rating has an infinite one, and a `loading` of NaN."""

    ids: list[str]
    from_: list[str]
    to: list[str]
    in_service: NDArray[np.bool_]
    rating: Floats
    mva: Floats
    loading: Floats
    lower: Floats
    upper: Floats
    verdict: Array
    statistical_lower: Floats | None
    statistical_upper: Floats | None
    statistical_verdict: Array | None


@dataclass(frozen=True, kw_only=True, eq=False)
class Physical:
    """Bounds on the AC solution itself. With no proof, the arrays are None, and `reason` says why."""

    proven: bool
    proven_snapshots: NDArray[np.bool_] | None
    reason: str | None
    solution: Floats | None
    lower: Floats | None
    upper: Floats | None
    verdict: Array | None
    branches: Branches | None
    case_sha256: str
    scope: str


def grid_fields(flat: Mapping[str, Any]) -> dict[str, Any]:
    """`branches`, `physical` and `from_case`, from the arrays of an npz."""

    def part(kind: type, prefix: str, **nested: Any) -> Any:
        values = {field.name: flat.get(f"{prefix}_{field.name.removesuffix('_')}") for field in fields(kind)}
        if all(value is None for value in values.values()):
            return None
        lists = {name: np.asarray(values[name]).tolist() for name in _LISTS if name in values}
        return kind(**values | lists | nested)

    return {
        "from_case": part(FromCase, "from_case"),
        "branches": part(Branches, "branches"),
        "physical": part(Physical, "physical", branches=part(Branches, "physical_branches")),
    }


def physical_columns(proven: Physical | Branches | None) -> dict[str, Array]:
    """The columns that `prove` adds to a table. With no proof, every verdict is `undecided`."""
    if proven is None or proven.lower is None or proven.upper is None or proven.verdict is None:
        return {
            "physical_lower": np.array(None),
            "physical_upper": np.array(None),
            "physical_verdict": np.array("undecided"),
        }
    return {
        "physical_lower": _finite(proven.lower),
        "physical_upper": _finite(proven.upper),
        "physical_verdict": proven.verdict,
    }


def branch_columns(branches: Branches, physical: Physical | None) -> dict[str, list[Any]]:
    shape = branches.mva.shape
    columns: dict[str, Any] = {"snapshot": np.arange(shape[0])[:, None]} if len(shape) > 1 and shape[0] > 1 else {}
    columns |= {"branch": branches.ids, "from": branches.from_, "to": branches.to, "in_service": branches.in_service}
    columns |= {"rating": _finite(branches.rating), "mva": branches.mva, "loading": _finite(branches.loading)}
    columns |= {"lower": branches.lower, "upper": branches.upper, "verdict": branches.verdict}
    columns |= {name: value for name, value in vars(branches).items() if name.startswith("statistical_")}
    if physical:
        columns |= physical_columns(physical.branches)
    return {
        name: np.broadcast_to(column, shape).ravel().tolist() for name, column in columns.items() if column is not None
    }


def _finite(values: Floats) -> Array:
    return np.where(np.isfinite(values), values, np.array(None))
